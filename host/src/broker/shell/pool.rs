//! The run's sessions, by machine, within what the limit on open files allows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::session::Session;
use crate::broker::{Authority, BrokerSetup, lock};
use crate::model::{Machine, Problem, Result, Transport};
use crate::open_files;

/// Three pipes, and a handle on the process.
const FILES_PER_SESSION: u64 = 4;
const POLL: Duration = Duration::from_millis(10);

/// The right to keep one session open.
type Slot = OwnedSemaphorePermit;

#[derive(Default)]
enum Connection {
    #[default]
    Closed,
    Open {
        session: Arc<Session>,
        slot: Slot,
        last_used: Instant,
    },
    /// Remembered, so that a machine that cannot be reached is tried once.
    Failed(Problem),
}

impl Connection {
    fn take_open(&mut self) -> Option<(Arc<Session>, Slot)> {
        match std::mem::take(self) {
            Self::Open { session, slot, .. } => Some((session, slot)),
            other => {
                *self = other;
                None
            }
        }
    }

    fn idle_since(&self) -> Option<Instant> {
        match self {
            Self::Open { session, last_used, .. } if Arc::strong_count(session) == 1 => Some(*last_used),
            _ => None,
        }
    }
}

pub struct Shells {
    connections: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Connection>>>>,
    slots: Arc<Semaphore>,
    /// How many slots there are. Its lock is also the queue for one.
    capacity: tokio::sync::Mutex<usize>,
    closed: CancellationToken,
}

impl Default for Shells {
    fn default() -> Self {
        let capacity = sessions_allowed();
        Self {
            connections: Mutex::default(),
            slots: Arc::new(Semaphore::new(capacity)),
            capacity: capacity.into(),
            closed: CancellationToken::new(),
        }
    }
}

/// Half of the open files are left for local commands, HTTP and the store.
fn sessions_allowed() -> usize {
    (open_files::limit() / 2 / FILES_PER_SESSION).clamp(1, 1 << 20) as usize
}

impl Shells {
    /// The session stays open for at least as long as the caller holds it.
    pub(super) async fn session(&self, machine: &Machine, setup: &BrokerSetup) -> Result<Arc<Session>> {
        let key = format!("{} {:?}", machine.name, machine.transport);
        let connection = lock(&self.connections).entry(key).or_default().clone();
        let mut connection = connection.lock().await;
        match &mut *connection {
            Connection::Open { session, last_used, .. } if !session.is_lost() => {
                *last_used = Instant::now();
                return Ok(session.clone());
            }
            Connection::Failed(problem) => return Err(problem.clone()),
            _ => {}
        }
        let slot = match connection.take_open() {
            Some(lost) => vacate(lost).await,
            None => self.slot().await,
        };
        let session = Session::connect(machine, setup).await;
        *connection = match session.clone() {
            Ok(session) => Connection::Open { session, slot, last_used: Instant::now() },
            Err(problem) => Connection::Failed(problem),
        };
        session
    }

    /// Takes a free slot, else raises the limit, else closes an idle session, else waits.
    async fn slot(&self) -> Slot {
        let mut capacity = self.capacity.lock().await;
        if self.slots.available_permits() == 0 {
            open_files::raise_limit();
            let more = sessions_allowed().saturating_sub(*capacity);
            self.slots.add_permits(more);
            *capacity += more;
        }
        loop {
            if let Ok(slot) = self.slots.clone().try_acquire_owned() {
                return slot;
            }
            if let Some(idle) = self.take_longest_idle() {
                drop(capacity);
                return vacate(idle).await;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn take_longest_idle(&self) -> Option<(Arc<Session>, Slot)> {
        let connections = lock(&self.connections);
        let unlocked = connections.values().filter_map(|connection| connection.try_lock().ok());
        let idle = unlocked.filter_map(|connection| Some((connection.idle_since()?, connection)));
        let (_, mut longest) = idle.min_by_key(|(since, _)| *since)?;
        longest.take_open()
    }

    pub async fn close(&self) {
        self.closed.cancel();
        let connections = std::mem::take(&mut *lock(&self.connections));
        let closing = connections.into_values().map(|connection| async move {
            // One that stays locked is still logging in, and has nothing to tidy.
            let open = timeout(Duration::from_secs(1), connection.lock()).await.ok()?.take_open()?;
            Some(vacate(open).await)
        });
        futures::future::join_all(closing).await;
    }
}

async fn vacate((session, slot): (Arc<Session>, Slot)) -> Slot {
    session.close().await;
    slot
}

impl Authority {
    /// Starts an SSH login that this lexicon's commands are about to need. The first of them reports any failure.
    pub fn log_in(&self, machine: Arc<Machine>) {
        let runs_commands = self.grant.commands.values().any(|template| template.on_machine);
        if runs_commands && matches!(machine.transport, Transport::Ssh(_)) {
            let broker = self.broker.clone();
            tokio::spawn(async move {
                broker.shells.closed.run_until_cancelled(broker.shells.session(&machine, &broker.setup)).await;
            });
        }
    }
}
