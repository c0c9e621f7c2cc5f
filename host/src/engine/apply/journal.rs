//! Group commit: writes that arrive while one commit is under way share the next.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::model::{Problem, Result};
use crate::store::{Database, Edit};

type QueuedWrite = (Vec<Edit>, oneshot::Sender<Result<()>>);

#[derive(Clone)]
pub(crate) struct Journal(mpsc::UnboundedSender<QueuedWrite>);

impl Journal {
    /// A failed commit cancels `stop`, since a write that cannot be remembered must not be made.
    pub fn start(store: Arc<Database>, stop: CancellationToken) -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel::<QueuedWrite>();
        tokio::spawn(async move {
            let mut group = Vec::new();
            while receiver.recv_many(&mut group, usize::MAX).await > 0 {
                let (writes, waiters): (Vec<_>, Vec<_>) = group.drain(..).unzip();
                let result = store.edit(writes.concat()).await.map_err(|problem| {
                    stop.cancel();
                    Problem {
                        message: format!("the journal cannot be written, so the run stopped: {}", problem.message),
                        ..problem
                    }
                });
                waiters.into_iter().for_each(|waiter| _ = waiter.send(result.clone()));
            }
        });
        Self(sender)
    }

    /// Queues the writes at once, in the order of the calls. The future ends when they are durable.
    pub fn write(&self, writes: Vec<Edit>) -> impl Future<Output = Result<()>> + use<> {
        let (sender, receiver) = oneshot::channel();
        if writes.is_empty() {
            _ = sender.send(Ok(()));
        } else {
            _ = self.0.send((writes, sender));
        }
        async { receiver.await.unwrap_or_else(|_| Err(Problem::failed("the journal is closed"))) }
    }
}
