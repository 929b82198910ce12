//! A machine reached over ssh. Its runners share one tunnel, which is reopened when it fails.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{io::DuplexStream, sync::mpsc};

use super::{process::LoginMode, tunnel::Tunnel};
use crate::{
    clock::Now,
    home::SafeName,
    link::{Outage, OutageKind, RunnerName, address::Login},
};

const RETRY_MS: u64 = 500;
/// Servers ban a client whose logins keep failing, so the delay after a rejection doubles to this.
const MAX_RETRY_MS: u64 = 60_000;

pub type Listed = Result<Vec<SafeName>, Outage>;

#[derive(Clone)]
pub struct Machine {
    login: Login,
    secret_variables: Arc<[String]>,
    attempt: Arc<Mutex<Option<LoginAttempt>>>,
}

/// A login in progress or finished. Every link that needs the tunnel awaits the same one.
type LoginAttempt = Shared<BoxFuture<'static, Result<Arc<Tunnel>, FailedLogin>>>;

#[derive(Clone)]
struct FailedLogin {
    outage: Outage,
    mode: LoginMode,
    retry_ms: u64,
    at_mono_ms: u64,
}

impl Machine {
    pub fn new(login: Login, secret_variables: Vec<String>) -> Self {
        Self { login, secret_variables: secret_variables.into(), attempt: Arc::default() }
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    /// Logs in for the first time. Only this login may prompt on the terminal.
    pub async fn log_in(&self) -> Result<(), Outage> {
        self.tunnel(LoginMode::Interactive).await.map(drop)
    }

    pub async fn open(&self, runner: &SafeName) -> Result<DuplexStream, Outage> {
        self.tunnel(LoginMode::Batch).await?.open(runner)
    }

    /// Sends the list of the machine's running runners, or why it is unknown, whenever it changes.
    pub async fn list(self, name: RunnerName, listings: mpsc::Sender<(RunnerName, Listed)>) {
        let mut last = None;
        let mut publish = async |listed: Listed| {
            if last.replace(listed.clone()).as_ref() != Some(&listed) {
                drop(listings.send((name.clone(), listed)).await);
            }
        };
        loop {
            match self.tunnel(LoginMode::Batch).await.map(|tunnel| tunnel.runners.clone()) {
                Ok(mut runners) => {
                    runners.mark_changed();
                    while runners.changed().await.is_ok() {
                        let running = runners.borrow_and_update().clone();
                        publish(Ok(running)).await;
                    }
                    publish(Err(OutageKind::Unreachable.because("the ssh connection ended"))).await;
                }
                Err(outage) => publish(Err(outage)).await,
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(RETRY_MS..4 * RETRY_MS))).await;
        }
    }

    async fn tunnel(&self, first_mode: LoginMode) -> Result<Arc<Tunnel>, Outage> {
        let attempt = {
            let mut current = self.attempt.lock().unwrap_or_else(PoisonError::into_inner);
            let current = current.get_or_insert_with(|| self.attempt(first_mode, RETRY_MS));
            if let Some((mode, retry_ms)) = current.peek().and_then(next_attempt) {
                *current = self.attempt(mode, retry_ms);
            }
            current.clone()
        };
        attempt.await.map_err(|failed| failed.outage)
    }

    fn attempt(&self, mode: LoginMode, last_retry_ms: u64) -> LoginAttempt {
        let (login, secrets) = (self.login.clone(), self.secret_variables.clone());
        let connecting = async move {
            Tunnel::connect(&login, mode, &secrets).await.map(Arc::new).map_err(|outage| {
                tracing::warn!(login.host, cause = outage.message, "ssh failed");
                let retry_ms = match outage.kind {
                    OutageKind::Rejected => (2 * last_retry_ms).min(MAX_RETRY_MS),
                    _ => RETRY_MS,
                };
                FailedLogin { outage, mode, retry_ms, at_mono_ms: Now::read().mono_ms }
            })
        };
        connecting.boxed().shared()
    }
}

/// If it is time to log in again, returns the mode to use and the previous retry delay.
fn next_attempt(last: &Result<Arc<Tunnel>, FailedLogin>) -> Option<(LoginMode, u64)> {
    match last {
        // A resent stop gets here well before the links time out, and needs a working tunnel.
        Ok(tunnel) if tunnel.is_silent() => Some((LoginMode::BatchUnshared, RETRY_MS)),
        Ok(tunnel) => tunnel.has_ended().then_some((LoginMode::Batch, RETRY_MS)),
        Err(failed) if Now::read().mono_ms < failed.at_mono_ms + failed.retry_ms => None,
        // Alternate, as the shared connection may be dead, or may be the only way to log in.
        Err(FailedLogin { mode: LoginMode::BatchUnshared, retry_ms, .. }) => {
            Some((LoginMode::Batch, *retry_ms))
        }
        Err(FailedLogin { retry_ms, .. }) => Some((LoginMode::BatchUnshared, *retry_ms)),
    }
}
