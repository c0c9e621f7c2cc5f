//! The `broker` interface that a guest imports.

use std::time::Duration;

use tokio::sync::oneshot;
use wasmtime::component::Resource;

use super::bindings::{ChildHandle, SubjectHandle, broker as wit, types};
use super::fault::Exceeded;
use super::from_guest;
use super::instance::{Instance, MAX_NOTE_BYTES, MAX_WARNING_BYTES};
use super::vet::Vetting;
use super::{ApplyUpdate, Subject, to_guest};
use crate::broker::{self, Child};
use crate::model::{Event, Mode, Problem, Reply, Result, Value};

/// For each subject in one call.
const MAX_NOTES: usize = 50_000;
const MAX_WARNINGS: usize = 200;

type Handle = Resource<SubjectHandle>;
/// The outer error traps the guest; the inner one is for the guest to handle.
type GuestResult<T> = wasmtime::Result<Result<T, types::Problem>>;

fn position(handle: &Handle) -> usize {
    handle.rep() as usize
}

fn answer<T>(result: Result<T>) -> GuestResult<T> {
    Ok(result.map_err(to_guest::problem))
}

fn subject<'a>(instance: &'a Instance, handle: &Handle) -> &'a Subject {
    &instance.subjects[position(handle)].subject
}

fn hand_over(instance: &Instance, value: &Value) -> wasmtime::Result<types::Value> {
    let value = to_guest::value(value);
    if value.json.len() as u64 > instance.message_limit() { Err(Exceeded::Message.into()) } else { Ok(value) }
}

fn adopt(instance: &mut Instance, position: usize, child: Result<Child>) -> GuestResult<Resource<ChildHandle>> {
    match child {
        Ok(child) => Ok(Ok(instance.table.push(ChildHandle { position, child })?)),
        Err(problem) => answer(Err(problem)),
    }
}

fn child<'a>(instance: &'a mut Instance, handle: &Resource<ChildHandle>) -> wasmtime::Result<Result<&'a mut Child>> {
    let position = instance.table.get(handle)?.position;
    let allowed = instance.session(position, Mode::Read, "follow a command");
    let child = &mut instance.table.get_mut(handle)?.child;
    Ok(allowed.map(|_| child))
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
            Ok((self.session(position(&handle), Mode::Read, "make a call")?, self.accept(from_guest::call(call))?))
        };
        let calls = calls.into_iter().map(admit).collect();
        Ok(relay(calls, |calls| broker::query(calls, limit)).await)
    }

    async fn perform(
        &mut self,
        effects: Vec<(Handle, u32)>,
    ) -> wasmtime::Result<Vec<Result<types::Reply, types::Problem>>> {
        let limit = self.message_limit();
        let admit = |(handle, effect)| Ok((self.session(position(&handle), Mode::Write, "perform an effect")?, effect));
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
        Ok(subject(self, &handle).address.clone())
    }

    async fn kind(&mut self, handle: Handle) -> wasmtime::Result<String> {
        Ok(subject(self, &handle).kind.clone())
    }

    async fn intent(&mut self, handle: Handle) -> wasmtime::Result<wit::Intent> {
        Ok(to_guest::intent(subject(self, &handle).intent))
    }

    async fn desired(&mut self, handle: Handle) -> wasmtime::Result<types::Value> {
        hand_over(self, &subject(self, &handle).desired)
    }

    async fn recorded(&mut self, handle: Handle) -> wasmtime::Result<Option<types::Value>> {
        subject(self, &handle).recorded.as_ref().map(|recorded| hand_over(self, recorded)).transpose()
    }

    async fn options(&mut self, handle: Handle) -> wasmtime::Result<String> {
        #[derive(serde::Serialize)]
        struct Options<'a> {
            #[serde(flatten)]
            options: &'a crate::model::SubjectOptions,
            #[serde(skip_serializing_if = "Option::is_none")]
            custody: Option<&'a crate::model::Custody>,
            #[serde(skip_serializing_if = "crate::model::is_default")]
            validating: bool,
            #[serde(skip_serializing_if = "crate::model::is_default")]
            lexicon_changing: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            import: Option<&'a crate::model::ImportRequest>,
            #[serde(skip_serializing_if = "Option::is_none")]
            recorded_version: Option<u32>,
        }
        let (subject, validating) = (subject(self, &handle), self.validating);
        let (custody, import) = (subject.seat.custody.get(), subject.seat.import.get());
        let lexicon_changing = subject.seat.lexicon_changing.get() == Some(&true);
        Ok(serde_json::to_string(&Options {
            options: &subject.options,
            custody,
            validating,
            lexicon_changing,
            import,
            recorded_version: subject.seat.recorded_version(),
        })?)
    }

    async fn keyed_digest(&mut self, _: Handle, data: Vec<u8>) -> wasmtime::Result<String> {
        Ok(self.invocation.key.digest(&data))
    }

    async fn read_file(&mut self, handle: Handle, path: String) -> GuestResult<Option<Vec<u8>>> {
        let (session, limit) = (self.session(position(&handle), Mode::Read, "read a file"), self.message_limit());
        answer(async { session?.read_file(&path, limit).await }.await)
    }

    async fn walk(
        &mut self,
        handle: Handle,
        path: String,
        depth: Option<u32>,
        hash: bool,
    ) -> GuestResult<Vec<wit::File>> {
        let (session, limit) = (self.session(position(&handle), Mode::Read, "list files"), self.message_limit());
        let files = async { session?.walk(&path, depth, hash, limit).await }.await;
        answer(files.map(|files| files.into_iter().map(to_guest::file).collect()))
    }

    async fn spawn(&mut self, handle: Handle, command: types::Command) -> GuestResult<Resource<ChildHandle>> {
        let (session, limit) = (self.session(position(&handle), Mode::Read, "run a command"), self.message_limit());
        let command = self.accept(from_guest::command(command));
        let child = async { session?.spawn(command?, limit).await }.await;
        adopt(self, position(&handle), child)
    }

    async fn start(&mut self, handle: Handle, effect: u32) -> GuestResult<Resource<ChildHandle>> {
        let (session, limit) =
            (self.session(position(&handle), Mode::Write, "perform an effect"), self.message_limit());
        let child = async { session?.start(effect, limit).await }.await;
        adopt(self, position(&handle), child)
    }

    async fn note(&mut self, handle: Handle, message: String) -> wasmtime::Result<()> {
        let state = &mut self.subjects[position(&handle)];
        state.notes += 1;
        let (count, finished) = (state.notes, state.finished);
        if !finished && self.has_room(position(&handle), count, MAX_NOTES, "notes") {
            let (address, message) = (subject(self, &handle).address.clone(), self.clip(&message, MAX_NOTE_BYTES));
            self.invocation.events.emit(Event::Note { address, message });
        }
        Ok(())
    }

    async fn warn(&mut self, handle: Handle, message: String) -> wasmtime::Result<()> {
        let state = &mut self.subjects[position(&handle)];
        state.warnings += 1;
        let count = state.warnings;
        if self.has_room(position(&handle), count, MAX_WARNINGS, "warnings") {
            self.warn_about(position(&handle), self.clip(&message, MAX_WARNING_BYTES));
        }
        Ok(())
    }

    async fn wait(&mut self, handle: Handle, milliseconds: u32, reason: String) -> GuestResult<()> {
        let (session, reason) =
            (self.session(position(&handle), Mode::Read, "wait"), self.clip(&reason, MAX_NOTE_BYTES));
        answer(async { session?.wait(Duration::from_millis(milliseconds.into()), &reason).await }.await)
    }

    async fn checkpoint(&mut self, handle: Handle, recorded: types::Value) -> GuestResult<()> {
        let (position, (saved, saving)) = (position(&handle), oneshot::channel());
        let recorded =
            self.session(position, Mode::Write, "save a checkpoint").and(self.accept(from_guest::value(recorded)));
        let recorded = recorded.and_then(|recorded| Vetting::of(self, position).checkpoint(recorded));
        match (recorded, &self.progress) {
            (Ok(recorded), Some(progress)) => _ = progress.send(ApplyUpdate::Checkpoint { position, recorded, saved }),
            (refused, _) => return answer(refused.map(drop)),
        }
        answer(saving.await.unwrap_or_else(|_| Err(Problem::failed("the checkpoint was not saved"))))
    }

    async fn finish(
        &mut self,
        handle: Handle,
        outcome: Result<types::Outcome, types::Problem>,
    ) -> wasmtime::Result<()> {
        if self.session(position(&handle), Mode::Write, "report an outcome").is_ok() {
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
    async fn read(&mut self, handle: Resource<ChildHandle>) -> GuestResult<Vec<u8>> {
        let child = child(self, &handle)?;
        answer(async { child?.read().await }.await)
    }

    async fn wait(&mut self, handle: Resource<ChildHandle>) -> GuestResult<types::Reply> {
        let child = child(self, &handle)?;
        answer(async { child?.wait().await }.await.map(to_guest::reply))
    }

    async fn drop(&mut self, handle: Resource<ChildHandle>) -> wasmtime::Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }
}
