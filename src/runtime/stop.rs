//! Why and when a command's jobs stop.

use std::cell::RefCell;

use tokio_util::sync::CancellationToken;

use crate::base::error::{Error, Kind, Result};

pub(super) struct Stop {
    interrupt: CancellationToken,
    /// Cancelled when running jobs must end: at an interrupt, or at the time cap.
    pub abort: CancellationToken,
    /// Cancelled when no more jobs may start.
    no_more_jobs: RefCell<CancellationToken>,
    halt: RefCell<Option<Error>>,
}

impl Stop {
    pub fn new(interrupt: CancellationToken) -> Self {
        let abort = interrupt.child_token();
        let no_more_jobs = abort.child_token().into();
        Self { interrupt, abort, no_more_jobs, halt: RefCell::default() }
    }

    pub fn no_more_jobs(&self) -> CancellationToken {
        self.no_more_jobs.borrow().clone()
    }

    /// Lets no more jobs start. Gives `false` if the run had already halted.
    pub fn halt(&self, reason: &Error) -> bool {
        let is_first = self.halt.borrow().is_none();
        self.halt.borrow_mut().get_or_insert_with(|| reason.clone());
        self.no_more_jobs.borrow().cancel();
        is_first
    }

    /// Lets jobs start again if only money had run out, and gives whether it had.
    pub fn lift_halt_for_money(&self) -> bool {
        let lifted = self.halt.borrow_mut().take_if(|reason| reason.is_out_of_money());
        lifted.inspect(|_| drop(self.no_more_jobs.replace(self.abort.child_token()))).is_some()
    }

    pub fn require_running(&self) -> Result<()> {
        if self.abort.is_cancelled() {
            return Err(self.abort_reason());
        }
        self.halt.borrow().clone().map_or(Ok(()), Err)
    }

    pub fn abort_reason(&self) -> Error {
        if self.interrupt.is_cancelled() {
            return Error::new(Kind::Interrupted, "interrupted");
        }
        self.halt.borrow().clone().unwrap_or_else(|| out_of_time("--max-time is up"))
    }
}

pub(super) fn out_of_time(message: impl Into<String>) -> Error {
    Error::new(Kind::OutOfTime, message)
        .hint("run the same command again, with a higher --max-time if it got nowhere")
}
