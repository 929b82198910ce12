//! The control token, as something to wait on.

use tokio::sync::watch;

use crate::protocol::ControlToken;

#[derive(Clone, Debug, Default)]
pub struct Signal {
    pub token: ControlToken,
    /// A cancel aborts even a step that is not interruptible.
    pub abort_any: bool,
}

/// A mission's view of its [`Signal`]. Losing the sender counts as a halt.
#[derive(Clone)]
pub struct TokenHandle(watch::Receiver<Signal>);

impl TokenHandle {
    pub fn new() -> (watch::Sender<Signal>, Self) {
        let (sender, receiver) = watch::channel(Signal::default());
        (sender, Self(receiver))
    }

    pub fn read(&self) -> Signal {
        let mut signal = self.0.borrow().clone();
        if self.0.has_changed().is_err() {
            (signal.token.cancelled, signal.abort_any) = (true, true);
        }
        signal
    }

    pub async fn until(&self, holds: impl Fn(&Signal) -> bool) {
        let _ = self.0.clone().wait_for(holds).await;
    }

    /// Until it is paused or cancelled.
    pub async fn stopped(&self) {
        self.until(|signal| signal.token.paused || signal.token.cancelled).await;
    }
}
