//! Ctrl-C and its kin.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::model::{Event, Events, Exit, OrFailed, Result};

/// The first signal cancels `stop`. A second ends the process, which the journal makes safe.
pub fn stop_on_signal(stop: CancellationToken, events: Events) -> Result<()> {
    let listen = |kind| signal(kind).or_failed(|| "cannot listen for signals".into());
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        stop.cancel();
        let message = "stopping: nothing new starts, and running commands may finish; Ctrl-C again leaves at once";
        events.emit(Event::Warning { address: None, message: message.into() });
        interrupt.recv().await;
        std::process::exit(Exit::Failed.code().into());
    });
    Ok(())
}
