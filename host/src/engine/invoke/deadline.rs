//! Bounds the time of a call into a lexicon.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::broker::ResourceSession;
use crate::model::{Problem, ProblemKind};

/// How long a lexicon may go on after its calls were cancelled, to report what it knows.
const GRACE: Duration = Duration::from_secs(2);

/// How long one resource's call may take, and how to end its work.
pub(crate) struct Deadline {
    pub limit: Duration,
    pub expired: CancellationToken,
    pub session: Arc<ResourceSession>,
}

/// Runs a call, and leaves none of its children running. Fails with the time limit once that has passed.
pub(crate) async fn within_deadline<T>(batch: &[Deadline], call: impl Future<Output = T>) -> Result<T, Duration> {
    let limit = batch.iter().map(|deadline| deadline.limit).max().unwrap_or_default();
    let settle = || async {
        for deadline in batch {
            deadline.session.settle().await;
        }
    };
    let mut call = Box::pin(call);
    let answer = tokio::time::timeout(limit, &mut call).await;
    if answer.is_err() {
        batch.iter().for_each(|deadline| deadline.expired.cancel());
        let patience = async {
            tokio::time::sleep(GRACE).await;
            settle().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! { _ = &mut call => {}, () = patience => {} }
    }
    drop(call);
    settle().await;
    answer.map_err(|_| limit)
}

pub(crate) fn timed_out(kind: ProblemKind, limit: Duration) -> Problem {
    Problem::new(kind, format!("timed out after {}", humantime::format_duration(limit)))
        .hint("raise the resource's `timeout` if it needs longer")
}

pub(crate) fn interrupted() -> Problem {
    Problem::new(ProblemKind::Cancelled, "interrupted")
}
