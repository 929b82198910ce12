//! The tokens that a running runner accepts. Named operators' tokens can change at any time.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, watch};

use crate::{
    home::{Home, OperatorToken, SafeName, Token},
    protocol::{Access, Role},
};

/// While a named operator is connected, the files are read this often, to notice a revocation.
const POLL_EVERY: Duration = Duration::from_millis(500);
/// A client waits this long for the files at most, so that a stalled disk keeps no stop out.
const READ_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Tokens {
    shared: Vec<(Token, Role)>,
    named: watch::Sender<Vec<OperatorToken>>,
    wanted: Notify,
}

impl Tokens {
    pub fn new(shared: Vec<(Token, Role)>, home: &Home, runner: &SafeName) -> Arc<Self> {
        Arc::new(Self {
            shared,
            named: watch::Sender::new(read(home, runner)),
            wanted: Notify::new(),
        })
    }

    pub fn find(&self, offered: &[u8]) -> Option<(Token, Access)> {
        let shared = self.shared.iter().find(|(token, _)| token.matches(offered));
        shared.map(|(token, role)| (token.clone(), Access::from(*role))).or_else(|| {
            let named = self.named.borrow().iter().find(|it| it.token.matches(offered))?.clone();
            Some((named.token, Access { role: named.role, operator: Some(named.operator) }))
        })
    }

    /// Reads the files whenever [`Self::refresh`] asks, one read at a time.
    pub async fn follow(self: Arc<Self>, home: Home, runner: SafeName) {
        loop {
            self.wanted.notified().await;
            let (home, runner) = (home.clone(), runner.clone());
            if let Ok(named) = tokio::task::spawn_blocking(move || read(&home, &runner)).await {
                self.named.send_replace(named);
            }
        }
    }

    /// Makes a token that was just issued or revoked count.
    pub async fn refresh(&self) {
        let mut named = self.named.subscribe();
        self.wanted.notify_one();
        let _ = tokio::time::timeout(READ_TIMEOUT, named.changed()).await;
    }

    /// Waits until the runner no longer accepts this token.
    pub async fn revoked(&self, token: &Token) {
        while let Some((_, access)) = self.find(token.reveal().as_bytes()) {
            if access.operator.is_none() {
                return std::future::pending().await;
            }
            tokio::time::sleep(POLL_EVERY).await;
            self.refresh().await;
        }
    }
}

fn read(home: &Home, runner: &SafeName) -> Vec<OperatorToken> {
    home.operator_tokens(runner).into_iter().flatten().collect()
}
