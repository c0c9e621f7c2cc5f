//! The host's side of one call: its subjects, its limits and its empty WASI.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, ResourceLimiter, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::fault::Exceeded;
use super::http::BrokeredHttp;
use super::output::Output;
use super::{Invocation, Progress, Subject, vet};
use crate::broker::{Exposure, Seat};
use crate::model::{CallRecord, Event, Mode, Outcome, Problem, Result};

/// A subject's own handle, and room for lending it to several calls in one batch.
const HANDLES_PER_SUBJECT: usize = 8;
/// Ample for a component that links an interpreter's shared libraries.
const CORE_ITEMS: usize = 1000;

pub struct Instance {
    pub invocation: Arc<Invocation>,
    pub slots: Vec<Slot>,
    /// Set only under `apply`.
    pub progress: Option<UnboundedSender<Progress>>,
    pub output: Output,
    pub exposure: Arc<Exposure>,
    pub table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    brokered_http: BrokeredHttp,
    memory: MemoryBudget,
}

/// What a subject has done in this call.
pub struct Slot {
    pub subject: Arc<Subject>,
    pub finished: bool,
    /// The first thing that the sandbox refused it, which fails it whatever the lexicon answers.
    pub refusal: Option<Problem>,
    pub notes: usize,
    pub warnings: usize,
}

impl Instance {
    pub fn store(engine: &Engine, invocation: &Arc<Invocation>, subjects: &[Arc<Subject>]) -> Store<Self> {
        let limits = invocation.limits;
        let output = Output::new(&invocation.lexicon, invocation.events.redactor().clone());
        let mut wasi = WasiCtx::builder();
        wasi.stdout(output.clone()).stderr(output.clone()).max_random_size(limits.message);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.handles);
        let slot = |subject: &Arc<Subject>| Slot {
            subject: subject.clone(),
            finished: false,
            refusal: None,
            notes: 0,
            warnings: 0,
        };
        let instance = Self {
            invocation: invocation.clone(),
            slots: subjects.iter().map(slot).collect(),
            progress: None,
            output,
            exposure: vet::exposure(invocation, subjects),
            table,
            wasi: wasi.build(),
            http: WasiHttpCtx::new(),
            brokered_http: BrokeredHttp::new(limits),
            memory: MemoryBudget { left: limits.memory },
        };

        let mut store = Store::new(engine, instance);
        store.limiter(|instance| &mut instance.memory);
        store.set_hostcall_fuel(limits.message.try_into().unwrap_or(usize::MAX));
        store.set_max_component_handles(limits.handles.saturating_add(subjects.len() * HANDLES_PER_SUBJECT));
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        store
    }

    /// The subject's way to the broker, unless it has finished. `call` names the attempt in a refusal.
    pub fn seat(&mut self, position: usize, access: Mode, call: &str) -> Result<Arc<Seat>> {
        if self.slots[position].finished {
            return Err(self.refuse(position, access, call, "after finishing the resource"));
        }
        if access == Mode::Write && self.progress.is_none() {
            return Err(self.refuse(position, access, call, "outside an apply: a plan only reads"));
        }
        Ok(self.slots[position].subject.seat.clone())
    }

    fn refuse(&mut self, position: usize, access: Mode, call: &str, when: &str) -> Problem {
        let (slot, lexicon) = (&mut self.slots[position], &self.invocation.lexicon);
        let problem = Problem::denied(format!("lexicon `{lexicon}` may not {call} {when}"))
            .hint("no grant allows this; it is a fault in the lexicon");
        if slot.refusal.is_some() {
            return problem;
        }
        slot.refusal = Some(problem.clone());
        self.invocation.events.emit(Event::Call(CallRecord {
            address: slot.subject.address.clone(),
            lexicon: lexicon.clone(),
            access,
            call: call.into(),
            allowed: false,
            result: problem.message.clone(),
            milliseconds: 0,
        }));
        problem
    }

    /// Reports the subject's outcome, unless it has one already.
    pub fn conclude(&mut self, position: usize, outcome: Result<Outcome>) {
        let slot = &mut self.slots[position];
        if let Some(progress) = &self.progress
            && !std::mem::replace(&mut slot.finished, true)
        {
            _ = progress.send(Progress::Finished { position, outcome });
        }
    }
}

impl WasiView for Instance {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Instance {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        // `wasi:http` knows no subjects, so the first that is still at work answers for its requests.
        self.brokered_http.seat = self.slots.iter().find(|slot| !slot.finished).map(|slot| slot.subject.seat.clone());
        WasiHttpCtxView { hooks: &mut self.brokered_http, table: &mut self.table, ctx: &mut self.http }
    }
}

/// One allowance for all of an instance's memories and tables.
struct MemoryBudget {
    left: u64,
}

impl MemoryBudget {
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.left = self.left.checked_sub(bytes as u64).ok_or(Exceeded::Memory)?;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        CORE_ITEMS
    }

    fn tables(&self) -> usize {
        CORE_ITEMS
    }

    /// Each one reserves gigabytes of address space.
    fn memories(&self) -> usize {
        16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memories_and_tables_share_one_budget() {
        let mut budget = MemoryBudget { left: 1000 };
        assert!(budget.memory_growing(0, 400, None).unwrap());
        assert!(budget.memory_growing(0, 400, None).unwrap());
        assert!(budget.table_growing(0, 200 / size_of::<usize>(), None).unwrap());
        assert!(budget.memory_growing(400, 401, None).is_err());
    }
}
