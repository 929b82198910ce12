//! Runners that exist only while one console is open, with their files in a temporary folder.

use std::io;

use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, join_all},
};
use tempfile::TempDir;
use tokio::sync::watch;

use super::Failure;
use crate::{
    config::Config,
    console::{self, Settings},
    control::source::Profile,
    home::{Home, SafeName},
    host::{self, Host, Port},
    link::{Address, AddressBook, Links},
    signals,
};

/// Resolves when the console has closed, to the text that the runner gives as its reason to exit.
pub type Closed = LocalBoxFuture<'static, String>;

pub struct TemporaryRunners {
    runners: Vec<(SafeName, LocalBoxFuture<'static, ()>)>,
    closed: watch::Sender<bool>,
    /// Declared last, so that the folder is deleted after the runners have closed their files.
    folder: TempDir,
}

impl TemporaryRunners {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("reins-").tempdir()?;
        Ok(Self { runners: Vec::new(), closed: watch::Sender::new(false), folder })
    }

    fn home(&self) -> Home {
        Home::at(self.folder.path().into())
    }

    /// Adds a runner on loopback. The future that `serve` returns runs for as long as the console.
    pub async fn add<Serving: Future<Output = ()> + 'static>(
        &mut self,
        name: &str,
        profile: Profile,
        policy: Option<&str>,
        serve: impl FnOnce(Host, Port, Closed) -> Serving,
    ) -> Result<(), Failure> {
        let mut options =
            host::HostOptions::new(self.home(), name.parse().map_err(Failure::usage)?);
        if let Some(text) = policy {
            let path = self.folder.path().join(format!("{name}.toml"));
            std::fs::write(&path, text)?;
            options.policy = Some(host::PolicyFile::open(&path).map_err(Failure::usage)?);
        }
        let (host, port) = Host::open(options, profile).await?;
        let mut closed = self.closed.subscribe();
        let closed = async move {
            let _ = closed.wait_for(|&closed| closed).await;
            "its console has closed".into()
        };
        let name = host.name().clone();
        self.runners.push((name, serve(host, port, closed.boxed_local()).boxed_local()));
        Ok(())
    }

    /// Waits for `ready`, runs the console on these runners alone, and then shuts them down.
    pub async fn show(
        mut self,
        settings: Settings,
        config: &Config,
        ready: impl Future<Output = ()>,
    ) -> Result<(), Failure> {
        let (names, serving): (Vec<_>, Vec<_>) = self.runners.drain(..).unzip();
        let address_book =
            AddressBook { configured: Default::default(), ..config.address_book(self.home()) };
        let addresses = names.into_iter().map(Address::Named).collect();
        let termination = signals::termination()?;
        let console = async {
            tokio::select! {
                () = ready => {}
                _ = termination => return Ok(()),
            }
            let links = Links::start(address_book, addresses).map_err(Failure::refused)?;
            Ok(console::run(links, settings).await?)
        };
        let showing = async {
            let outcome = console.await;
            self.closed.send_replace(true);
            outcome
        };
        tokio::join!(showing, join_all(serving)).0
    }
}
