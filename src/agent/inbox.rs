//! Messages that wait for a conversation's next step: from subagents, timers and background commands.

use std::sync::Mutex;

use tokio::sync::Notify;

use crate::base::store::lock::lock;

#[derive(Default)]
pub struct Inbox {
    /// The sender and the text of each message.
    messages: Mutex<Vec<(String, String)>>,
    arrived: Notify,
}

impl Inbox {
    /// A message that still waits is not added again, so a timer cannot pile them up.
    pub fn post(&self, from: &str, text: String) {
        let (mut messages, message) = (lock(&self.messages), (from.to_owned(), text));
        if !messages.contains(&message) {
            messages.push(message);
        }
        self.arrived.notify_waiters();
    }

    pub fn take_all(&self) -> Vec<String> {
        lock(&self.messages).drain(..).map(|(_, text)| text).collect()
    }

    /// Drops a sender's messages, since the model has got their content another way.
    pub fn discard(&self, from: &str) {
        lock(&self.messages).retain(|(sender, _)| sender != from);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.messages).is_empty()
    }

    pub async fn wait_for_message(&self) {
        loop {
            let arrived = self.arrived.notified();
            if !self.is_empty() {
                return;
            }
            arrived.await;
        }
    }
}
