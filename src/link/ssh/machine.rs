//! A machine that is reached by ssh: one tunnel for all its runners, dug again when it fails.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{io::DuplexStream, sync::mpsc};

use super::{process::Manner, tunnel::Tunnel};
use crate::{
    clock::Now,
    home::Name,
    link::{Outage, OutageKind, RunnerName, address::Login},
};

const REST_MS: u64 = 500;
/// Servers ban a client whose logins keep failing, so those rests double up to this.
const MAX_REST_MS: u64 = 60_000;

pub type Listed = Result<Vec<Name>, Outage>;

#[derive(Clone)]
pub struct Machine {
    login: Login,
    secret_variables: Arc<[String]>,
    attempt: Arc<Mutex<Option<Attempt>>>,
}

/// Everyone who needs the tunnel waits for the same login.
type Attempt = Shared<BoxFuture<'static, Result<Arc<Tunnel>, Failed>>>;

#[derive(Clone)]
struct Failed {
    outage: Outage,
    manner: Manner,
    rest_ms: u64,
    at_mono_ms: u64,
}

impl Machine {
    pub fn new(login: Login, secret_variables: Vec<String>) -> Self {
        Self { login, secret_variables: secret_variables.into(), attempt: Arc::default() }
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    /// The first login, which may ask questions on the terminal. No later one does.
    pub async fn log_in(&self) -> Result<(), Outage> {
        self.tunnel(Manner::Asking).await.map(drop)
    }

    pub async fn open(&self, runner: &Name) -> Result<DuplexStream, Outage> {
        self.tunnel(Manner::Silent).await?.open(runner)
    }

    /// Tells each change of its running runners, or of why they are not known.
    pub async fn list(self, name: RunnerName, listings: mpsc::Sender<(RunnerName, Listed)>) {
        let mut last = None;
        let mut tell = async |listed: Listed| {
            if last.replace(listed.clone()).as_ref() != Some(&listed) {
                drop(listings.send((name.clone(), listed)).await);
            }
        };
        loop {
            match self.tunnel(Manner::Silent).await.map(|tunnel| tunnel.runners.clone()) {
                Ok(mut runners) => {
                    runners.mark_changed();
                    while runners.changed().await.is_ok() {
                        let running = runners.borrow_and_update().clone();
                        tell(Ok(running)).await;
                    }
                    tell(Err(OutageKind::Unreachable.because("the ssh connection ended"))).await;
                }
                Err(outage) => tell(Err(outage)).await,
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(REST_MS..4 * REST_MS))).await;
        }
    }

    async fn tunnel(&self, first_manner: Manner) -> Result<Arc<Tunnel>, Outage> {
        let attempt = {
            let mut current = self.attempt.lock().unwrap_or_else(PoisonError::into_inner);
            let current = current.get_or_insert_with(|| self.attempt(first_manner, REST_MS));
            if let Some((manner, rest_ms)) = current.peek().and_then(next_attempt) {
                *current = self.attempt(manner, rest_ms);
            }
            current.clone()
        };
        attempt.await.map_err(|failed| failed.outage)
    }

    fn attempt(&self, manner: Manner, last_rest_ms: u64) -> Attempt {
        let (login, secrets) = (self.login.clone(), self.secret_variables.clone());
        let digging = async move {
            Tunnel::dig(&login, manner, &secrets).await.map(Arc::new).map_err(|outage| {
                let rest_ms = match outage.kind {
                    OutageKind::Rejected => (2 * last_rest_ms).min(MAX_REST_MS),
                    _ => REST_MS,
                };
                Failed { outage, manner, rest_ms, at_mono_ms: Now::read().mono_ms }
            })
        };
        digging.boxed().shared()
    }
}

/// How to log in again and the last rest, if the time for it has come.
fn next_attempt(last: &Result<Arc<Tunnel>, Failed>) -> Option<(Manner, u64)> {
    match last {
        // A stop that went unanswered comes this way, well before the links would dial again.
        Ok(tunnel) if tunnel.is_silent() => Some((Manner::Unshared, REST_MS)),
        Ok(tunnel) => tunnel.has_ended().then_some((Manner::Silent, REST_MS)),
        Err(failed) if Now::read().mono_ms < failed.at_mono_ms + failed.rest_ms => None,
        // By turns, since a shared connection may be dead, or the only way in without a password.
        Err(Failed { manner: Manner::Unshared, rest_ms, .. }) => Some((Manner::Silent, *rest_ms)),
        Err(Failed { rest_ms, .. }) => Some((Manner::Unshared, *rest_ms)),
    }
}
