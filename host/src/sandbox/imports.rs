//! The `broker` interface that a guest imports.

use std::time::Duration;

use tokio::sync::oneshot;
use wasmtime::component::Resource;

use super::bindings::{ChildHandle, SubjectHandle, broker as wit, types};
use super::fault::{self, Exceeded};
use super::from_guest::{self, Checked};
use super::instance::Instance;
use super::output::clip;
use super::vet::Vetting;
use super::{Progress, Subject, to_guest};
use crate::broker::{self, Child};
use crate::model::{Event, Mode, Problem, Reply, Result, Value};

/// For each subject in one call.
const MAX_NOTES: usize = 50_000;
const MAX_WARNINGS: usize = 200;
const MAX_NOTE_BYTES: usize = 2 << 10;
const MAX_WARNING_BYTES: usize = 8 << 10;
const MAX_PROBLEM_BYTES: usize = 64 << 10;

type Handle = Resource<SubjectHandle>;
/// The outer error traps the guest; the inner one is for the guest to handle.
type Answer<T> = wasmtime::Result<Result<T, types::Problem>>;

fn position(handle: &Handle) -> usize {
    handle.rep() as usize
}

fn answer<T>(result: Result<T>) -> Answer<T> {
    Ok(result.map_err(to_guest::problem))
}

impl Instance {
    /// One of the guest's answers, checked.
    pub fn receive<W, T>(&self, answer: Result<W, types::Problem>, check: impl Fn(W) -> Checked<T>) -> Result<T> {
        match answer {
            Ok(answer) => self.accept(check(answer)),
            Err(problem) => {
                let mut problem = from_guest::problem(problem);
                problem.message = self.clip(&problem.message, MAX_PROBLEM_BYTES);
                problem.context.hint = problem.context.hint.take().map(|hint| self.clip(&hint, MAX_WARNING_BYTES));
                Err(problem)
            }
        }
    }

    fn accept<T>(&self, checked: Checked<T>) -> Result<T> {
        checked.map_err(|what| fault::malformed(&self.invocation.lexicon, &self.clip(&what, MAX_NOTE_BYTES)))
    }

    fn clip(&self, text: &str, limit: usize) -> String {
        clip(self.invocation.events.redactor(), text, limit)
    }

    fn subject(&self, handle: &Handle) -> &Subject {
        &self.slots[position(handle)].subject
    }

    fn message_limit(&self) -> u64 {
        self.invocation.limits.message
    }

    fn hand_over(&self, value: &Value) -> wasmtime::Result<types::Value> {
        let value = to_guest::value(value);
        if value.json.len() as u64 > self.message_limit() { Err(Exceeded::Message.into()) } else { Ok(value) }
    }

    fn adopt(&mut self, position: usize, child: Result<Child>) -> Answer<Resource<ChildHandle>> {
        match child {
            Ok(child) => Ok(Ok(self.table.push(ChildHandle { position, child })?)),
            Err(problem) => answer(Err(problem)),
        }
    }

    fn child(&mut self, handle: &Resource<ChildHandle>) -> wasmtime::Result<Result<&mut Child>> {
        let position = self.table.get(handle)?.position;
        let allowed = self.seat(position, Mode::Read, "follow a command");
        let child = &mut self.table.get_mut(handle)?.child;
        Ok(allowed.map(|_| child))
    }

    fn warn_about(&self, handle: &Handle, message: String) {
        self.invocation.events.emit(Event::Warning { address: Some(self.subject(handle).address.clone()), message });
    }

    /// Whether a subject's `count`th note or warning is shown. Says so when the first is not.
    fn has_room(&self, handle: &Handle, count: usize, limit: usize, what: &str) -> bool {
        if count == limit + 1 {
            let lexicon = &self.invocation.lexicon;
            self.warn_about(
                handle,
                format!("lexicon `{lexicon}` gave more than {limit} {what}; the rest are left out"),
            );
        }
        count <= limit
    }
}

/// Sends the calls that were admitted, and puts their replies among the others' refusals.
async fn relay<C, F>(calls: Vec<Result<C>>, send: impl FnOnce(Vec<C>) -> F) -> Vec<Result<types::Reply, types::Problem>>
where
    F: Future<Output = Vec<Result<Reply>>>,
{
    let mut admitted = Vec::new();
    let refusals: Vec<_> = calls.into_iter().map(|call| call.map(|call| admitted.push(call)).err()).collect();
    let mut replies = send(admitted).await.into_iter();
    let results = refusals.into_iter().filter_map(|refusal| refusal.map(Err).or_else(|| replies.next()));
    results.map(|result| result.map(to_guest::reply).map_err(to_guest::problem)).collect()
}

impl types::Host for Instance {}

impl wit::Host for Instance {
    async fn query(
        &mut self,
        calls: Vec<(Handle, types::Call)>,
    ) -> wasmtime::Result<Vec<Result<types::Reply, types::Problem>>> {
        let limit = self.message_limit();
        let admit = |(handle, call)| {
            Ok((self.seat(position(&handle), Mode::Read, "make a call")?, self.accept(from_guest::call(call))?))
        };
        let calls = calls.into_iter().map(admit).collect();
        Ok(relay(calls, |calls| broker::query(calls, limit)).await)
    }

    async fn perform(
        &mut self,
        effects: Vec<(Handle, u32)>,
    ) -> wasmtime::Result<Vec<Result<types::Reply, types::Problem>>> {
        let limit = self.message_limit();
        let admit = |(handle, effect)| Ok((self.seat(position(&handle), Mode::Write, "perform an effect")?, effect));
        let effects = effects.into_iter().map(admit).collect();
        Ok(relay(effects, |effects| broker::perform(effects, limit)).await)
    }

    async fn log(&mut self, message: String) -> wasmtime::Result<()> {
        self.output.log(&message);
        Ok(())
    }
}

impl wit::HostSubject for Instance {
    async fn address(&mut self, handle: Handle) -> wasmtime::Result<String> {
        Ok(self.subject(&handle).address.clone())
    }

    async fn kind(&mut self, handle: Handle) -> wasmtime::Result<String> {
        Ok(self.subject(&handle).kind.clone())
    }

    async fn intent(&mut self, handle: Handle) -> wasmtime::Result<wit::Intent> {
        Ok(to_guest::intent(self.subject(&handle).intent))
    }

    async fn desired(&mut self, handle: Handle) -> wasmtime::Result<types::Value> {
        self.hand_over(&self.subject(&handle).desired)
    }

    async fn recorded(&mut self, handle: Handle) -> wasmtime::Result<Option<types::Value>> {
        self.subject(&handle).recorded.as_ref().map(|recorded| self.hand_over(recorded)).transpose()
    }

    async fn options(&mut self, handle: Handle) -> wasmtime::Result<String> {
        #[derive(serde::Serialize)]
        struct Options<'a> {
            #[serde(flatten)]
            options: &'a crate::model::SubjectOptions,
            #[serde(skip_serializing_if = "Option::is_none")]
            custody: Option<&'a crate::model::Custody>,
        }
        let subject = self.subject(&handle);
        Ok(serde_json::to_string(&Options { options: &subject.options, custody: subject.seat.custody.get() })?)
    }

    async fn keyed_digest(&mut self, _: Handle, data: Vec<u8>) -> wasmtime::Result<String> {
        Ok(self.invocation.key.digest(&data))
    }

    async fn read_file(&mut self, handle: Handle, path: String) -> Answer<Option<Vec<u8>>> {
        let (seat, limit) = (self.seat(position(&handle), Mode::Read, "read a file"), self.message_limit());
        answer(async { seat?.read_file(&path, limit).await }.await)
    }

    async fn walk(&mut self, handle: Handle, path: String, depth: Option<u32>, hash: bool) -> Answer<Vec<wit::File>> {
        let (seat, limit) = (self.seat(position(&handle), Mode::Read, "list files"), self.message_limit());
        let files = async { seat?.walk(&path, depth, hash, limit).await }.await;
        answer(files.map(|files| files.into_iter().map(to_guest::file).collect()))
    }

    async fn spawn(&mut self, handle: Handle, command: types::Command) -> Answer<Resource<ChildHandle>> {
        let (seat, limit) = (self.seat(position(&handle), Mode::Read, "run a command"), self.message_limit());
        let command = self.accept(from_guest::command(command));
        let child = async { seat?.spawn(command?, limit).await }.await;
        self.adopt(position(&handle), child)
    }

    async fn start(&mut self, handle: Handle, effect: u32) -> Answer<Resource<ChildHandle>> {
        let (seat, limit) = (self.seat(position(&handle), Mode::Write, "perform an effect"), self.message_limit());
        let child = async { seat?.start(effect, limit).await }.await;
        self.adopt(position(&handle), child)
    }

    async fn note(&mut self, handle: Handle, message: String) -> wasmtime::Result<()> {
        let slot = &mut self.slots[position(&handle)];
        slot.notes += 1;
        let (count, finished) = (slot.notes, slot.finished);
        if !finished && self.has_room(&handle, count, MAX_NOTES, "notes") {
            let (address, message) = (self.subject(&handle).address.clone(), self.clip(&message, MAX_NOTE_BYTES));
            self.invocation.events.emit(Event::Note { address, message });
        }
        Ok(())
    }

    async fn warn(&mut self, handle: Handle, message: String) -> wasmtime::Result<()> {
        let slot = &mut self.slots[position(&handle)];
        slot.warnings += 1;
        let count = slot.warnings;
        if self.has_room(&handle, count, MAX_WARNINGS, "warnings") {
            self.warn_about(&handle, self.clip(&message, MAX_WARNING_BYTES));
        }
        Ok(())
    }

    async fn wait(&mut self, handle: Handle, milliseconds: u32, reason: String) -> Answer<()> {
        let (seat, reason) = (self.seat(position(&handle), Mode::Read, "wait"), self.clip(&reason, MAX_NOTE_BYTES));
        answer(async { seat?.wait(Duration::from_millis(milliseconds.into()), &reason).await }.await)
    }

    async fn checkpoint(&mut self, handle: Handle, recorded: types::Value) -> Answer<()> {
        let (position, (saved, saving)) = (position(&handle), oneshot::channel());
        let recorded =
            self.seat(position, Mode::Write, "save a checkpoint").and(self.accept(from_guest::value(recorded)));
        let recorded = recorded.and_then(|recorded| Vetting::of(self, position).checkpoint(recorded));
        match (recorded, &self.progress) {
            (Ok(recorded), Some(progress)) => _ = progress.send(Progress::Checkpoint { position, recorded, saved }),
            (refused, _) => return answer(refused.map(drop)),
        }
        answer(saving.await.unwrap_or_else(|_| Err(Problem::failed("the checkpoint was not saved"))))
    }

    async fn finish(
        &mut self,
        handle: Handle,
        outcome: Result<types::Outcome, types::Problem>,
    ) -> wasmtime::Result<()> {
        if self.seat(position(&handle), Mode::Write, "report an outcome").is_ok() {
            let outcome = self.receive(outcome, from_guest::outcome);
            let outcome = outcome.and_then(|outcome| Vetting::of(self, position(&handle)).finish(outcome));
            self.conclude(position(&handle), outcome);
        }
        Ok(())
    }

    async fn drop(&mut self, _: Handle) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl wit::HostChild for Instance {
    async fn read(&mut self, handle: Resource<ChildHandle>) -> Answer<Vec<u8>> {
        let child = self.child(&handle)?;
        answer(async { child?.read().await }.await)
    }

    async fn wait(&mut self, handle: Resource<ChildHandle>) -> Answer<types::Reply> {
        let child = self.child(&handle)?;
        answer(async { child?.wait().await }.await.map(to_guest::reply))
    }

    async fn drop(&mut self, handle: Resource<ChildHandle>) -> wasmtime::Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }
}
