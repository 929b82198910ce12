//! A client's connections to runners: resume and delivery (no I/O), and dialling.

mod address;
mod dial;
mod driver;
mod outbox;
mod past;
pub mod session;
mod timing;
mod update;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

pub use address::Address;
use dial::Dialler;
use driver::Driver;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Interval, MissedTickBehavior},
};
pub use update::*;

use crate::home::{Home, Token};

/// What a link is called: a local runner's name, or a URL's host and port.
pub type RunnerName = Arc<str>;

const DISCOVER_EVERY: Duration = Duration::from_millis(500);
const MOST_RUNNERS: usize = 1_000;
const UPDATE_QUEUE: usize = 64;

/// The links to several runners. Each runs as a task until this is dropped.
pub struct Links {
    home: Home,
    token: Option<Token>,
    requests: BTreeMap<RunnerName, mpsc::Sender<Request>>,
    updates: mpsc::Receiver<(RunnerName, Update)>,
    update_sender: mpsc::Sender<(RunnerName, Update)>,
    discovery: Option<Interval>,
    drivers: JoinSet<()>,
}

impl Links {
    /// Dials `addresses`; with none, every local runner, those that start later included.
    /// It needs a tokio runtime.
    pub fn start(home: Home, addresses: Vec<Address>) -> io::Result<Self> {
        let (update_sender, updates) = mpsc::channel(UPDATE_QUEUE);
        let discovery = addresses.is_empty().then(|| {
            let mut interval = tokio::time::interval(DISCOVER_EVERY);
            interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
            interval
        });
        let mut links = Self {
            home,
            token: Token::from_environment()?,
            requests: BTreeMap::new(),
            updates,
            update_sender,
            discovery,
            drivers: JoinSet::new(),
        };
        if addresses.is_empty() {
            links.discover();
        }
        addresses.into_iter().for_each(|address| links.add(address));
        Ok(links)
    }

    /// Every link so far. Local runners that were running at the start are here at once.
    pub fn names(&self) -> impl Iterator<Item = &RunnerName> {
        self.requests.keys()
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> (RunnerName, Update) {
        loop {
            let discovery = futures_util::future::OptionFuture::from(
                self.discovery.as_mut().map(Interval::tick),
            );
            tokio::select! {
                Some(update) = self.updates.recv() => return update,
                Some(_) = discovery => self.discover(),
            }
        }
    }

    pub fn try_next(&mut self) -> Option<(RunnerName, Update)> {
        self.updates.try_recv().ok()
    }

    /// A stop can be sent before the link is up: it goes first when it is.
    pub fn send(&self, runner: &RunnerName, request: Request) {
        // A driver takes requests before anything else, and the queue holds as many as it keeps.
        drop(self.requests.get(runner).map(|requests| requests.try_send(request)));
    }

    fn add(&mut self, address: Address) {
        let name: RunnerName = address.label().into();
        if self.requests.contains_key(&name) || self.requests.len() >= MOST_RUNNERS {
            return;
        }
        let (sender, requests) = mpsc::channel(outbox::MOST_COMMANDS);
        let dialler = Dialler { address, home: self.home.clone(), token: self.token.clone() };
        self.drivers.spawn(Driver::new(dialler).run(
            name.clone(),
            requests,
            self.update_sender.clone(),
        ));
        self.requests.insert(name, sender);
    }

    fn discover(&mut self) {
        for name in self.home.known_runners() {
            if !self.requests.contains_key(name.as_str()) && self.home.listing(&name).is_some() {
                self.add(Address::Local(name));
            }
        }
    }
}

#[cfg(test)]
mod tests;
