//! What the commands of all lexicons share during one run.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::orphans::ProcessLog;
use super::shell::ShellPool;
use crate::broker::Broker;
use crate::model::{Machine, Mode, Result};

/// Writes mostly wait on something else, so many more of them run at once than there are cores.
const WRITING_PROCESSES: usize = 64;

pub struct Processes {
    pub(super) shells: ShellPool,
    pub(super) log: ProcessLog,
    readers: Arc<Semaphore>,
    writers: Arc<Semaphore>,
}

impl Processes {
    pub fn new(state_dir: &Path) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            shells: ShellPool::default(),
            log: ProcessLog::new(state_dir),
            readers: Arc::new(Semaphore::new((cores * 2).clamp(8, 64))),
            writers: Arc::new(Semaphore::new(WRITING_PROCESSES)),
        }
    }

    /// Bounds how many local processes run at once.
    pub(super) fn permits(&self, mode: Mode) -> Arc<Semaphore> {
        if mode == Mode::Read { &self.readers } else { &self.writers }.clone()
    }

    pub async fn log_in(&self, machine: &Machine, broker: &Broker) {
        self.shells.open_early(machine, broker).await;
    }

    pub fn forget_failed_login(&self, machine: &Machine) {
        self.shells.forget_failure(machine);
    }

    pub fn check_orphans(&self, addresses: &[String]) -> Result<()> {
        self.log.check(addresses)
    }

    pub async fn close(&self) {
        self.shells.close().await;
        self.log.close();
    }
}
