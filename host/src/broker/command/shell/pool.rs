//! The run's sessions, by machine, within what the limit on open files allows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::session::ShellSession;
use super::transport::Login;
use crate::broker::{Broker, lock};
use crate::model::{Event, Machine, Problem, Result, SudoPasswords};
use crate::open_files;

/// Three pipes, and a handle on the process.
const FILES_PER_SESSION: u64 = 4;
const POLL: Duration = Duration::from_millis(10);

/// The right to keep one session open.
type ShellPermit = OwnedSemaphorePermit;

#[derive(Default)]
enum PoolEntry {
    #[default]
    Closed,
    Open {
        session: Arc<ShellSession>,
        permit: ShellPermit,
        last_used: Instant,
    },
    /// Remembered, so that a machine that cannot be reached is tried once.
    Failed(Problem),
}

impl PoolEntry {
    fn take_open(&mut self) -> Option<(Arc<ShellSession>, ShellPermit)> {
        match std::mem::take(self) {
            Self::Open { session, permit, .. } => Some((session, permit)),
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

pub struct ShellPool {
    pub(super) sudo_passwords: OnceLock<SudoPasswords>,
    connections: Mutex<HashMap<String, Arc<tokio::sync::Mutex<PoolEntry>>>>,
    permits: Arc<Semaphore>,
    /// How many permits there are. Its lock is also the queue for one.
    capacity: tokio::sync::Mutex<usize>,
    closed: CancellationToken,
}

impl Default for ShellPool {
    fn default() -> Self {
        let capacity = sessions_allowed();
        Self {
            sudo_passwords: OnceLock::new(),
            connections: Mutex::default(),
            permits: Arc::new(Semaphore::new(capacity)),
            capacity: capacity.into(),
            closed: CancellationToken::new(),
        }
    }
}

fn key(machine: &Machine) -> String {
    format!("{} {:?}", machine.name, machine.transport)
}

/// Half of the open files are left for local commands, HTTP and the store.
fn sessions_allowed() -> usize {
    (open_files::limit() / 2 / FILES_PER_SESSION).clamp(1, 1 << 20) as usize
}

impl ShellPool {
    /// The session stays open for at least as long as the caller holds it.
    pub(super) async fn session(&self, machine: &Machine, broker: &Broker) -> Result<Arc<ShellSession>> {
        let connection = lock(&self.connections).entry(key(machine)).or_default().clone();
        let mut connection = connection.lock().await;
        match &mut *connection {
            PoolEntry::Open { session, last_used, .. } if !session.is_lost() => {
                *last_used = Instant::now();
                if session.take_outdated() && !machine.is_local() {
                    log_in_again(session, machine, broker).await;
                }
                return Ok(session.clone());
            }
            PoolEntry::Failed(problem) => return Err(problem.clone()),
            _ => {}
        }
        let permit = match connection.take_open() {
            Some(lost) => vacate(lost).await,
            None => self.permit().await,
        };
        let session = ShellSession::connect(machine, broker, Login::Any).await;
        *connection = match session.clone() {
            Ok(session) => PoolEntry::Open { session, permit, last_used: Instant::now() },
            Err(problem) => PoolEntry::Failed(problem),
        };
        session
    }

    /// Opens a session before any command needs it, unless the pool closes first.
    pub async fn open_early(&self, machine: &Machine, broker: &Broker) {
        self.closed.run_until_cancelled(self.session(machine, broker)).await;
    }

    pub fn forget_failure(&self, machine: &Machine) {
        let connections = lock(&self.connections);
        let entry = connections.get(&key(machine)).and_then(|connection| connection.try_lock().ok());
        if let Some(mut entry) = entry.filter(|entry| matches!(**entry, PoolEntry::Failed(_))) {
            *entry = PoolEntry::Closed;
        }
    }

    /// Takes a free permit, else raises the limit, else closes an idle session, else waits.
    async fn permit(&self) -> ShellPermit {
        let mut capacity = self.capacity.lock().await;
        if self.permits.available_permits() == 0 {
            open_files::raise_limit();
            let more = sessions_allowed().saturating_sub(*capacity);
            self.permits.add_permits(more);
            *capacity += more;
        }
        loop {
            if let Ok(permit) = self.permits.clone().try_acquire_owned() {
                return permit;
            }
            if let Some(idle) = self.take_longest_idle() {
                drop(capacity);
                return vacate(idle).await;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn take_longest_idle(&self) -> Option<(Arc<ShellSession>, ShellPermit)> {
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

/// Gives later commands the groups that the user has now. The old session still serves if that fails.
async fn log_in_again(session: &mut Arc<ShellSession>, machine: &Machine, broker: &Broker) {
    match ShellSession::connect(machine, broker, Login::Fresh).await {
        // Whoever still holds the old one ends it by letting go.
        Ok(fresh) => match std::mem::replace(session, fresh) {
            old if Arc::strong_count(&old) == 1 => old.close().await,
            _ => {}
        },
        Err(problem) => {
            let message = format!("the login's groups changed, but it keeps the old ones: {}", problem.message);
            broker.setup.events.emit(Event::Warning { address: None, message });
        }
    }
}

async fn vacate((session, permit): (Arc<ShellSession>, ShellPermit)) -> ShellPermit {
    session.close().await;
    permit
}
