//! A fixed number of slots, each given to the waiter with the highest priority.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::task::{Poll, Waker};

/// The priority, then the order of arrival.
type Ticket = (Reverse<usize>, u64);

pub(super) struct Slots {
    free: Cell<usize>,
    arrivals: Cell<u64>,
    waiting: RefCell<BTreeMap<Ticket, Waker>>,
}

/// Waits for a slot, and then holds it until it is dropped.
pub(super) struct Slot<'a> {
    slots: &'a Slots,
    ticket: Ticket,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: Cell::new(count), arrivals: Cell::new(0), waiting: RefCell::default() }
    }

    /// A slot is taken when its waiter runs, not when it is freed. So the job that follows a
    /// finished one gets in line first, and does not lose its turn to less urgent work.
    pub async fn acquire(&self, priority: usize) -> Slot<'_> {
        let arrival = self.arrivals.replace(self.arrivals.get() + 1);
        let slot = Slot { slots: self, ticket: (Reverse(priority), arrival) };
        std::future::poll_fn(|context| {
            let mut waiting = self.waiting.borrow_mut();
            let has_waited = waiting.insert(slot.ticket, context.waker().clone()).is_some();
            let is_turn =
                has_waited && self.free.get() > 0 && waiting.keys().next() == Some(&slot.ticket);
            if is_turn {
                waiting.remove(&slot.ticket);
                self.free.set(self.free.get() - 1);
            }
            drop(waiting);
            self.wake_next();
            if is_turn { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        slot
    }

    fn wake_next(&self) {
        if let Some(waker) = self.waiting.borrow().values().next().filter(|_| self.free.get() > 0) {
            waker.wake_by_ref();
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if self.slots.waiting.borrow_mut().remove(&self.ticket).is_none() {
            self.slots.free.set(self.slots.free.get() + 1);
        }
        self.slots.wake_next();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_longest_chain_goes_first_and_keeps_its_slot() {
        let (slots, order) = (Slots::new(1), RefCell::new(Vec::new()));
        let chain = async |priorities: &[usize]| {
            for &priority in priorities {
                let _slot = slots.acquire(priority).await;
                order.borrow_mut().push(priority);
                tokio::task::yield_now().await;
                order.borrow_mut().push(priority);
            }
        };
        futures::future::join_all([chain(&[1]), chain(&[9, 8]), chain(&[2])]).await;
        assert_eq!(*order.borrow(), [9, 9, 8, 8, 2, 2, 1, 1]);
    }
}
