//! Catches the signals that ask reins to exit.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Catches the signals from this call on. Resolves on the first, to text such as `it got SIGTERM`.
pub fn termination() -> io::Result<impl Future<Output = String>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (mut hangup, mut quit) = (signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
    // By default, exceeding the file size limit kills the process. With SIGXFSZ caught, the write
    // fails instead, as it does on a full disk.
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
