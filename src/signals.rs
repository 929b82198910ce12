//! The signals that ask a runner to end.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Catches them from this call on, and resolves to the first, in words.
pub fn termination() -> io::Result<impl Future<Output = String>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (mut hangup, mut quit) = (signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
    // Caught, a limit on file size fails the write as a full disk does. Else it kills the runner.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    Ok(async move {
        let name = tokio::select! {
            _ = interrupt.recv() => "SIGINT",
            _ = terminate.recv() => "SIGTERM",
            _ = hangup.recv() => "SIGHUP",
            _ = quit.recv() => "SIGQUIT",
        };
        format!("it got {name}")
    })
}
