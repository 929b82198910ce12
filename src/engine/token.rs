//! Lets a running mission read its control token, and wait for it to change.

use tokio::sync::watch;

use crate::protocol::ControlToken;

#[derive(Clone, Debug, Default)]
pub struct TokenState {
    pub token: ControlToken,
    /// A cancel aborts even a step that is not interruptible.
    pub abort_any: bool,
}

/// A mission's view of its [`TokenState`]. If the sender is dropped, the mission is aborted.
#[derive(Clone)]
pub struct TokenHandle(watch::Receiver<TokenState>);

impl TokenHandle {
    pub fn new() -> (watch::Sender<TokenState>, Self) {
        let (sender, receiver) = watch::channel(TokenState::default());
        (sender, Self(receiver))
    }

    pub fn read(&self) -> TokenState {
        let mut signal = self.0.borrow().clone();
        if self.0.has_changed().is_err() {
            (signal.token.cancelled, signal.abort_any) = (true, true);
        }
        signal
    }

    pub async fn until(&self, holds: impl Fn(&TokenState) -> bool) {
        let _ = self.0.clone().wait_for(holds).await;
    }

    /// Waits until the mission is paused or cancelled.
    pub async fn stopped(&self) {
        self.until(|signal| signal.token.paused || signal.token.cancelled).await;
    }
}
