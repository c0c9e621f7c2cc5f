//! The connection and the run that the store's operations share.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use tokio_util::sync::DropGuard;

use super::connection::{Connection, StoreError, StoreResult};
use crate::model::Problem;

/// What an operation works with. Each runs to its end on a blocking thread, so a caller that is
/// cancelled never leaves a transaction open.
pub(super) struct StoreContext {
    pub db: Box<dyn Connection>,
    pub scope: StackScope,
    pub stored_key: String,
    pub run: Option<ActiveRun>,
    pub records_checked: bool,
}

pub(super) struct StackScope {
    pub stack: String,
    pub environment: String,
}

pub(super) struct ActiveRun {
    pub id: String,
    pub held: HashSet<String>,
    pub _heartbeat: DropGuard,
}

pub(super) fn active(run: &mut Option<ActiveRun>) -> StoreResult<&mut ActiveRun> {
    run.as_mut().ok_or_else(|| Problem::failed("state cannot be changed outside a run").into())
}

pub(super) async fn use_context<T: Send + 'static>(
    context: Arc<Mutex<StoreContext>>,
    work: impl FnOnce(&mut StoreContext) -> StoreResult<T> + Send + 'static,
) -> StoreResult<T> {
    blocking(move || {
        let mut context = context.lock().unwrap_or_else(PoisonError::into_inner);
        let result = work(&mut context);
        if let Err(StoreError::Damaged(_)) = result {
            context.db.leave_untouched();
        }
        result
    })
    .await
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> StoreResult<T> + Send + 'static,
) -> StoreResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Database(error.to_string()))?
}
