//! Work that goes on side by side, and whose results are taken in the order in which it was begun.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::stream::FuturesOrdered;

pub struct Lanes<F: Future> {
    open: FuturesOrdered<F>,
    done: VecDeque<F::Output>,
}

impl<F: Future> Lanes<F> {
    pub fn new() -> Self {
        Self { open: FuturesOrdered::new(), done: VecDeque::new() }
    }

    pub fn begin(&mut self, work: F) {
        self.open.push_back(work);
    }

    /// Awaits other `work`, while the lanes go on.
    pub async fn beside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                Some(result) = self.open.next() => self.done.push_back(result),
                result = &mut work => return result,
            }
        }
    }

    pub async fn oldest(&mut self) -> Option<F::Output> {
        match self.done.pop_front() {
            None => self.open.next().await,
            done => done,
        }
    }
}
