//! Runs one future per resource, and sends what they all wait on to the host together.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::channel::oneshot::{Sender, channel};
use futures::executor::LocalPool;
use futures::task::LocalSpawnExt;

use crate::wit::lectern::lexicon::broker;
use crate::wit::lectern::lexicon::types::Call;
use crate::{Reply, Result, Subject};

type Waiter<Q, A> = (Subject, Q, Sender<Result<A>>);

#[derive(Default)]
struct Waiting {
    gatherers: Vec<Sender<()>>,
    effects: Vec<Waiter<u32, Reply>>,
    queries: Vec<Waiter<Call, Reply>>,
    sleepers: Vec<Waiter<(u32, String), ()>>,
}

thread_local!(static WAITING: RefCell<Waiting> = RefCell::default());

/// Runs the futures to their ends and gives their results in order.
pub(crate) fn run<T: 'static>(futures: impl IntoIterator<Item = impl Future<Output = T> + 'static>) -> Vec<T> {
    let mut pool = LocalPool::new();
    let results = Rc::new(RefCell::new(Vec::new()));
    for (index, future) in futures.into_iter().enumerate() {
        results.borrow_mut().push(None);
        let results = results.clone();
        let task = async move {
            let result = future.await;
            results.borrow_mut()[index] = Some(result);
        };
        pool.spawner().spawn_local(task).expect("the pool is running");
    }
    pool.run_until_stalled();
    while WAITING.with_borrow_mut(Waiting::answer) {
        pool.run_until_stalled();
    }
    results.take().into_iter().map(|result| result.expect("a resource awaits something other than the SDK")).collect()
}

impl Waiting {
    /// Serves one round. False when nothing is waiting.
    fn answer(&mut self) -> bool {
        if !self.gatherers.is_empty() {
            self.gatherers.drain(..).for_each(|gatherer| _ = gatherer.send(()));
        } else if !self.effects.is_empty() {
            let effects: Vec<_> = self.effects.iter().map(|(subject, effect, _)| (subject.handle(), *effect)).collect();
            let replies = broker::perform(&effects);
            self.effects.drain(..).zip(replies).for_each(|((.., waiter), reply)| _ = waiter.send(reply));
        } else if !self.queries.is_empty() {
            self.send_queries();
        } else if !self.sleepers.is_empty() {
            self.sleep_until_first_wakes();
        } else {
            return false;
        }
        true
    }

    /// Equal requests, such as a list that every resource looks through, are sent once.
    fn send_queries(&mut self) {
        let mut calls = Vec::new();
        let mut requests = BTreeMap::new();
        let mut positions = Vec::new();
        for (subject, call, _) in &self.queries {
            let position = match call {
                Call::Http(request) => *requests.entry(format!("{request:?}")).or_insert(calls.len()),
                Call::Process(_) => calls.len(),
            };
            if position == calls.len() {
                calls.push((subject.handle(), call.clone()));
            }
            positions.push(position);
        }
        let replies = broker::query(&calls);
        self.queries
            .drain(..)
            .zip(positions)
            .for_each(|((.., waiter), position)| _ = waiter.send(replies[position].clone()));
    }

    fn sleep_until_first_wakes(&mut self) {
        let Some((subject, (slept, reason), _)) = self.sleepers.iter().min_by_key(|(_, (left, _), _)| *left) else {
            return;
        };
        let (slept, result) = (*slept, subject.handle().wait(*slept, reason));
        for (subject, (left, reason), waiter) in std::mem::take(&mut self.sleepers) {
            if left > slept && result.is_ok() {
                self.sleepers.push((subject, (left - slept, reason), waiter));
            } else {
                _ = waiter.send(result.clone());
            }
        }
    }
}

/// Queues at once, so that calls made before any is awaited travel together.
fn enqueue<A>(add: impl FnOnce(&mut Waiting, Sender<A>)) -> impl Future<Output = A> {
    let (sender, receiver) = channel();
    WAITING.with_borrow_mut(|waiting| add(waiting, sender));
    async { receiver.await.expect("the host answers every call") }
}

pub(crate) fn query(subject: Subject, call: Call) -> impl Future<Output = Result<Reply>> {
    enqueue(move |waiting, sender| waiting.queries.push((subject, call, sender)))
}

pub(crate) fn perform(subject: Subject, effect: u32) -> impl Future<Output = Result<Reply>> {
    enqueue(move |waiting, sender| waiting.effects.push((subject, effect, sender)))
}

pub(crate) fn sleep(subject: Subject, milliseconds: u32, reason: String) -> impl Future<Output = Result<()>> {
    enqueue(move |waiting, sender| waiting.sleepers.push((subject, (milliseconds, reason), sender)))
}

/// Merges the questions that a batch's resources ask at the same time, so that one command can
/// answer them all. Keep it in a `thread_local!` and clone it out.
pub struct Gather<Q, A>(Rc<RefCell<Questions<Q, A>>>);

type Questions<Q, A> = Vec<(Q, Sender<A>)>;

impl<Q, A> Default for Gather<Q, A> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<Q, A> Clone for Gather<Q, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Q, A> Gather<Q, A> {
    /// The first asker's `answer_all` receives every question, and must answer each in order.
    pub async fn ask(&self, question: Q, answer_all: impl AsyncFnOnce(Vec<Q>) -> Vec<A>) -> A {
        let (sender, answer) = channel();
        self.0.borrow_mut().push((question, sender));
        if self.0.borrow().len() == 1 {
            enqueue(|waiting, sender| waiting.gatherers.push(sender)).await;
            let (questions, senders): (Vec<_>, Vec<_>) = self.0.take().into_iter().unzip();
            senders.into_iter().zip(answer_all(questions).await).for_each(|(sender, answer)| _ = sender.send(answer));
        }
        answer.await.expect("`answer_all` answers every question")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_asked_together_are_answered_by_one_call() {
        let gather = Gather::<u32, (u32, usize)>::default();
        let ask = |question| {
            let gather = gather.clone();
            async move { gather.ask(question, async |all| all.iter().map(|q| (q * 10, all.len())).collect()).await }
        };
        assert_eq!(run([ask(1), ask(2), ask(3)]), [(10, 3), (20, 3), (30, 3)]);
    }
}
