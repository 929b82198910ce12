//! Keeps a client's links: one for each runner that it was given or has discovered.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use color_eyre::eyre::{OptionExt, Result, bail};
use futures_util::future::OptionFuture;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Interval, MissedTickBehavior},
};
use tracing::Instrument;

use super::{
    Address, AddressBook, Delivery, LinkRequest, Outage, OutageKind, RunnerEntry, RunnerName,
    SyncDetail, Update,
    address::Login,
    dial::Route,
    driver::LinkDriver,
    outbox,
    site::SiteClient,
    site::driver::Batch,
    sites::Sites,
    ssh::{Listed, Machine},
    twins::Twins,
};
use crate::{
    home::{SafeName, TokenSource, last_state},
    protocol::rpc::Role,
    site::{BrokerSettings, SiteUrl},
};

const DISCOVER_EVERY: Duration = Duration::from_millis(500);
const MAX_RUNNERS: usize = 1_000;
const UPDATE_QUEUE: usize = 64;

/// The links to several runners. Each runs as a task until it is removed or `Links` is dropped.
pub struct Links {
    address_book: AddressBook,
    links: BTreeMap<RunnerName, LinkHandle>,
    /// The name of the link to each address.
    names: HashMap<String, RunnerName>,
    /// Runners that were discovered but not dialled, because `MAX_RUNNERS` was reached.
    surplus: BTreeSet<String>,
    /// Machines searched for runners over ssh. Each is shown as a link until it lists a runner.
    searches: BTreeMap<RunnerName, Search>,
    /// Addresses that the operator removed, which discovery must not add again.
    removed: BTreeSet<String>,
    /// Updates made here, not by a link's task: at most a few per link and one per command.
    queued: VecDeque<(RunnerName, Update)>,
    updates: Channel<Update>,
    listings: Channel<Listed>,
    discovery: Option<Interval>,
    sites: Sites,
    twins: Twins,
}

struct Channel<T> {
    sender: mpsc::Sender<(RunnerName, T)>,
    receiver: mpsc::Receiver<(RunnerName, T)>,
}

struct LinkHandle {
    address: Address,
    machine: Option<Machine>,
    requests: mpsc::Sender<LinkRequest>,
    _driver: JoinSet<()>,
}

struct Search {
    machine: Machine,
    read_only: bool,
    has_listed: bool,
    _task: JoinSet<()>,
}

impl<T> Channel<T> {
    fn new() -> Self {
        let (sender, receiver) = mpsc::channel(UPDATE_QUEUE);
        Self { sender, receiver }
    }
}

fn task(work: impl Future<Output = ()> + Send + 'static) -> JoinSet<()> {
    JoinSet::from_iter([work])
}

impl Links {
    /// Dials `addresses`. If there are none, dials every configured runner and every local one,
    /// including those that start later. Must be called inside a tokio runtime.
    pub fn start(address_book: AddressBook, addresses: Vec<Address>) -> Result<Self> {
        let discovery = addresses.is_empty().then(|| {
            let mut interval = tokio::time::interval(DISCOVER_EVERY);
            interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
            interval
        });
        let addresses = match discovery {
            Some(_) => address_book.configured.keys().cloned().map(Address::Named).collect(),
            None => addresses,
        };
        allow_open_files();
        let (links, names, surplus, searches, removed, queued) = Default::default();
        let (updates, listings) = (Channel::new(), Channel::new());
        let twins = Twins::new(address_book.detail != SyncDetail::Console);
        let mut links = Self {
            address_book,
            links,
            names,
            surplus,
            searches,
            removed,
            queued,
            updates,
            listings,
            discovery,
            sites: Sites::default(),
            twins,
        };
        addresses.into_iter().try_for_each(|address| links.add(address).map(drop))?;
        if links.discovery.is_some() {
            links.discover();
        }
        Ok(links)
    }

    pub fn address_book(&self) -> &AddressBook {
        &self.address_book
    }

    /// The names of all links. Local runners that were already running are listed from the start.
    pub fn names(&self) -> impl Iterator<Item = &RunnerName> {
        let searching = self.searches.iter().filter(|(_, search)| !search.has_listed);
        let on_sites = self.sites.names().filter(|name| !self.twins.is_hidden(name));
        self.links.keys().chain(searching.map(|(name, _)| name)).chain(on_sites)
    }

    /// False for an ssh machine or a site that has listed no runner yet.
    pub fn is_runner(&self, name: &RunnerName) -> bool {
        self.links.contains_key(name) || self.sites.is_runner(name)
    }

    pub fn awaits_site_of_twin(&self) -> bool {
        self.twins.awaits_site()
    }

    pub fn uses_ssh(&self) -> bool {
        self.machines().next().is_some()
    }

    /// Returns the ssh machine through which all links go, if they all go through the same one.
    pub fn sole_machine(&self) -> Option<&Machine> {
        let first = self.machines().next()?;
        let all_remote = self.discovery.is_none()
            && self.sites.is_empty()
            && self.links.values().all(|l| l.machine.is_some());
        (all_remote && self.machines().all(|other| other.login() == first.login())).then_some(first)
    }

    fn machines(&self) -> impl Iterator<Item = &Machine> {
        let searched = self.searches.values().map(|search| &search.machine);
        searched.chain(self.links.values().filter_map(|link| link.machine.as_ref()))
    }

    /// Waits for the next update from any link. Cancel-safe.
    pub async fn next(&mut self) -> (RunnerName, Update) {
        loop {
            if let Some(queued) = self.queued.pop_front() {
                return queued;
            }
            let discovery = OptionFuture::from(self.discovery.as_mut().map(Interval::tick));
            tokio::select! {
                Some((name, update)) = self.updates.receiver.recv() => self.on_update(name, update),
                Some(batch) = self.sites.batches.recv() => self.on_batch(batch),
                Some((machine, listed)) = self.listings.receiver.recv() => self.on_listing(machine, listed),
                Some(_) = discovery => self.discover(),
            }
        }
    }

    pub fn try_next(&mut self) -> Option<(RunnerName, Update)> {
        while self.queued.is_empty() {
            match self.updates.receiver.try_recv() {
                Ok((name, update)) => self.on_update(name, update),
                Err(_) => {
                    let batch = self.sites.batches.try_recv().ok()?;
                    self.on_batch(batch);
                }
            }
        }
        self.queued.pop_front()
    }

    fn on_update(&mut self, name: RunnerName, update: Update) {
        if self.links.contains_key(&name) {
            self.twins.receive(name, None, update);
            self.route();
        }
    }

    fn on_batch(&mut self, (site, updates): Batch) {
        for (name, update) in updates {
            if self.sites.follow(&site, &name, &update) {
                self.twins.receive(name, Some(&site), update);
            }
        }
        self.route();
    }

    /// Passes a request to a link. A stop waits for a link that is down, and is then sent first.
    pub fn send(&mut self, runner: &RunnerName, request: LinkRequest) {
        self.twins.send(runner, request);
        self.route();
    }

    fn route(&mut self) {
        while let Some((runner, request)) = self.twins.requests.pop_front() {
            let unsent = match self.links.get(&runner) {
                Some(link) => {
                    link.requests.try_send(request).err().map(mpsc::error::TrySendError::into_inner)
                }
                None => self.sites.send(runner.clone(), request),
            };
            let Some(LinkRequest::Command(command)) = unsent else { continue };
            tracing::warn!(%runner, command.command_id, "command dropped: the link's queue is full");
            let update =
                Update::Command { command_id: command.command_id, state: Delivery::Overflowed };
            let site = self.sites.site_of(&runner);
            self.twins.receive(runner, site, update);
        }
        self.queued.append(&mut self.twins.updates);
    }

    /// The runners that were discovered but not dialled, because the client has too many links.
    pub fn surplus(&self) -> impl ExactSizeIterator<Item = &String> {
        self.surplus.iter()
    }

    /// Shows each local runner whose journal says that it died while a robot was moving.
    pub async fn add_dead_runners(&mut self) {
        let (home, is_wanted) = (self.address_book.home.clone(), self.discovery.is_some());
        let look = move || {
            let names = home.possibly_left_moving().into_iter().filter_map(|name| {
                let events = last_state::motion(&home.runner(&name)).ok()?;
                if events.is_empty() {
                    home.mark_at_rest(&name);
                }
                (!events.is_empty()).then_some((name, events))
            });
            Vec::from_iter(names)
        };
        for (name, events) in tokio::task::spawn_blocking(look).await.unwrap_or_default() {
            let address = Address::Named(name.clone());
            if is_wanted {
                self.add_discovered(name.as_str(), RunnerEntry::new(address.clone()));
            }
            if let Some(name) = self.names.get(&address.to_string()) {
                self.queued.push_back((name.clone(), Update::LeftBehind(events)));
            }
        }
    }

    /// Adds a link to `address`, unless there is one already, and returns the link's name.
    pub fn add(&mut self, address: Address) -> Result<RunnerName> {
        let (label, entry) = self.address_book.look_up(address)?;
        match &entry.address {
            Address::Ssh(login, None) => Ok(self.search(&label, login, entry.read_only)),
            Address::Site(url) => Ok(self.join(&label, url.clone(), entry)),
            _ => self.link(&label, entry),
        }
    }

    /// Closes a link for good, so its unanswered stops are not sent again. [`Update::Removed`] is
    /// the link's last update.
    pub fn remove(&mut self, name: &RunnerName) {
        if let Some(member) = self.twins.forget(name) {
            self.queued.extend(self.sites.remove(&member));
        }
        if let Some(link) = self.links.remove(name) {
            self.names.remove(&link.address.to_string());
            self.removed.insert(link.address.to_string());
            // Log out of a machine when its last runner is removed, as the login is then invisible.
            let is_used = |login: &Login| {
                self.links.values().flat_map(|link| &link.machine).any(|m| m.login() == login)
            };
            self.searches.retain(|_, search| !search.has_listed || is_used(search.machine.login()));
        } else if self.searches.remove(name).is_none() {
            return self.queued.extend(self.sites.remove(name));
        }
        self.queued.push_back((name.clone(), Update::Removed));
    }

    fn free_name(&self, label: &str, address: &Address) -> RunnerName {
        let taken = self.links.contains_key(label)
            || self.searches.contains_key(label)
            || self.sites.has_site(label);
        if taken { address.long_label().into() } else { label.into() }
    }

    /// Returns the machine for `login`. All links to one machine share one `ssh` process.
    fn machine(&self, login: &Login) -> Machine {
        let known = self.machines().find(|machine| machine.login() == login).cloned();
        known.unwrap_or_else(|| {
            Machine::new(login.clone(), self.address_book.secret_variables.clone())
        })
    }

    fn link(&mut self, label: &str, entry: RunnerEntry) -> Result<RunnerName> {
        let RunnerEntry { address, token, ca, read_only } = entry;
        if let Some(name) = self.names.get(&address.to_string()) {
            return Ok(name.clone());
        }
        if self.links.len() >= MAX_RUNNERS {
            bail!("a client connects to at most {MAX_RUNNERS} runners");
        }
        let read_only = read_only || self.address_book.read_only;
        let (route, machine) = match address.clone() {
            Address::Named(name) => {
                let role = if read_only { Role::Watch } else { Role::Control };
                (Route::Local(self.address_book.home.clone(), name, role), None)
            }
            Address::Url(url) => {
                (Route::Url { url, token, ca: ca.or_else(|| self.address_book.ca.clone()) }, None)
            }
            Address::Site(_) => bail!("a site is not one runner"),
            Address::Ssh(login, name) => {
                let machine = self.machine(&login);
                (Route::Ssh(machine.clone(), name.ok_or_eyre("it names no runner")?), Some(machine))
            }
        };
        let name = self.free_name(label, &address);
        self.removed.remove(&address.to_string());
        self.names.insert(address.to_string(), name.clone());
        self.queued.push_back((name.clone(), Update::Added { address: address.to_string() }));
        let (requests, receiver) = mpsc::channel(outbox::MAX_COMMANDS);
        let AddressBook { detail, operator, .. } = &self.address_book;
        let session = super::session::ClientSession::new(*detail).with_operator(operator);
        let driver = LinkDriver::new(route, read_only, session);
        let span = tracing::info_span!("link", runner = %name, address = address.label());
        let running = driver.run(name.clone(), receiver, self.updates.sender.clone());
        let _driver = task(running.instrument(span));
        self.links.insert(name.clone(), LinkHandle { address, machine, requests, _driver });
        Ok(name)
    }

    fn join(&mut self, label: &str, url: SiteUrl, entry: RunnerEntry) -> RunnerName {
        if let Some(name) = self.sites.name_of(&url).cloned() {
            self.queued.extend(self.sites.restore(&name));
            return name;
        }
        let (site, book) = (self.free_name(label, &entry.address), &self.address_book);
        let password = book.password_file.clone().map_or(entry.token, TokenSource::File);
        let settings =
            BrokerSettings { url, password, ca: entry.ca.or(book.ca.clone()), ca_flag: "--ca" };
        let (operator, read_only) = (book.operator.clone(), entry.read_only || book.read_only);
        self.sites.add(
            settings,
            SiteClient { site: site.clone(), detail: book.detail, operator, read_only },
        );
        self.queued.push_back((site.clone(), Update::Added { address: entry.address.to_string() }));
        site
    }

    fn search(&mut self, label: &str, login: &Login, read_only: bool) -> RunnerName {
        let address = Address::Ssh(login.clone(), None);
        let machine = self.machine(login);
        // Asking again for a whole machine brings back the runners that were removed from it.
        self.removed.retain(|removed| !removed.starts_with(&format!("{address}/")));
        let known = self.searches.iter().find(|(_, search)| search.machine.login() == login);
        let known = known.map(|(name, search)| (name.clone(), search.read_only));
        let (name, was_read_only) =
            known.unwrap_or_else(|| (self.free_name(label, &address), false));
        self.queued.push_back((name.clone(), Update::Added { address: address.to_string() }));
        let _task = task(machine.clone().list(name.clone(), self.listings.sender.clone()));
        let read_only = read_only || was_read_only;
        self.searches.insert(name.clone(), Search { machine, read_only, has_listed: false, _task });
        name
    }

    fn on_listing(&mut self, name: RunnerName, listed: Listed) {
        let Some(search) = self.searches.get_mut(&name) else { return };
        let runners = listed.and_then(|runners| match runners.is_empty() {
            true => Err(nothing_running()),
            false => Ok(runners),
        });
        let runners = match runners {
            Ok(runners) => runners,
            // Once the machine's runners have links, those links report the failure.
            Err(_) if search.has_listed => return,
            Err(outage) => return self.queued.push_back((name, Update::Down(outage))),
        };
        let had_listed = std::mem::replace(&mut search.has_listed, true);
        let (login, read_only) = (search.machine.login().clone(), search.read_only);
        for runner in runners {
            let label = format!("{name}/{runner}");
            let entry = RunnerEntry::new(Address::Ssh(login.clone(), Some(runner)));
            self.add_discovered(&label, RunnerEntry { read_only, ..entry });
        }
        // The machine goes last, so that an owner that waits for every link never sees none.
        self.queued.extend((!had_listed).then_some((name, Update::Removed)));
    }

    fn discover(&mut self) {
        let is_linked = |name: &SafeName| {
            self.links.get(name.as_str()).is_some_and(|l| matches!(l.address, Address::Named(_)))
        };
        let home = &self.address_book.home;
        let known = home.known_runners().into_iter();
        let new: Vec<SafeName> =
            known.filter(|n| !is_linked(n) && home.listing(n).is_some()).collect();
        for name in new {
            self.add_discovered(&name.to_string(), RunnerEntry::new(Address::Named(name)));
        }
    }

    fn add_discovered(&mut self, label: &str, entry: RunnerEntry) {
        if !self.removed.contains(&entry.address.to_string()) {
            // `link` fails here only when the client has reached `MAX_RUNNERS`.
            match self.link(label, entry) {
                Ok(_) => self.surplus.remove(label),
                Err(_) => self.surplus.insert(label.into()),
            };
        }
    }
}

fn nothing_running() -> Outage {
    OutageKind::Exited.because("logged in, but no runner of this user is running there")
}

/// Raises the limit on open files, since the usual 1,024 is too few for `MAX_RUNNERS` links.
fn allow_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(8 * MAX_RUNNERS as u64);
    if current.is_some_and(|current| current < wanted) {
        // If this fails, each link that runs out of files reports that itself.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
