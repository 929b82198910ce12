//! The server side of a runner. It accepts clients, passes their commands to `control`, and
//! journals and broadcasts the events. `hub` is the protocol, with no I/O; `store` does disk work.

mod alert_program;
mod backlog;
mod connection;
mod database;
mod handshake;
mod hub;
mod instruction_queue;
mod item_events;
mod jobs;
mod journal;
mod listener;
mod policy_file;
mod restore;
mod shared_hub;
mod shared_ledger;
mod snapshot;
mod store;
mod summary;
mod tokens;
mod uplink;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use hub::Hub;
use listener::Listener;
pub use policy_file::PolicyFile;
use shared_hub::SharedHub;
use store::{Store, StoreOutput};
use tokens::Tokens;
use tokio::{sync::mpsc, task::JoinSet, time::timeout};
use tokio_rustls::TlsAcceptor;
use uplink::driver::UplinkDriver;

use crate::{
    clock::{self, Now},
    control::{
        ControlInput, Identity,
        enforcement::PolicyInput,
        paging::Page,
        source::{Instruction, Profile, SourceEvent},
    },
    home::{Claim, Home, Listing, SafeName, Token},
    protocol::{Event, new_id, rpc::Role},
    recording, ros,
    site::BrokerSettings,
};

pub const DEFAULT_JOURNAL_MIB: u64 = 256;
/// MCP clients kill a server about four seconds after they close its input.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(2_500);
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
/// For queues whose sender must never wait: from `control`, and from the store.
const LONG_QUEUE: usize = 65_536;
const SHORT_QUEUE: usize = 1_024;

#[derive(Clone)]
pub struct HostOptions {
    pub home: Home,
    pub name: SafeName,
    pub listen: SocketAddr,
    pub tls: Option<TlsAcceptor>,
    /// Allows a `listen` address other than loopback without `tls`.
    pub insecure: bool,
    pub journal_mib: u64,
    /// If set, the runner has a robot link to the robots that its source lists.
    pub ros: Option<ros::RobotLinkSettings>,
    pub policy: Option<PolicyFile>,
    /// Every acting dispatch of an agent waits for approval.
    pub ask: bool,
    /// If set, the runner also dials out to this site.
    pub broker: Option<BrokerSettings>,
}

impl HostOptions {
    /// The default options, which listen on a free loopback port.
    pub fn new(home: Home, name: SafeName) -> Self {
        Self {
            home,
            name,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            tls: None,
            insecure: false,
            journal_mib: DEFAULT_JOURNAL_MIB,
            ros: None,
            policy: None,
            ask: false,
            broker: None,
        }
    }
}

/// A source's channels to its host. Dropping every clone of `events` shuts the host down.
pub struct Port {
    pub events: mpsc::Sender<SourceEvent>,
    pub instructions: mpsc::Receiver<Instruction>,
    link: mpsc::Sender<ros::RobotLinkInput>,
}

impl Port {
    /// Does nothing if the runner has no robot link.
    pub fn send_to_robot_link(&self, input: ros::RobotLinkInput) {
        if let Err(mpsc::error::TrySendError::Full(_)) = self.link.try_send(input) {
            tracing::warn!("the robot link's queue is full, so a message to it was dropped");
        }
    }
}

pub struct Host {
    claim: Claim,
    url: String,
    listener: Listener,
    _token_reader: JoinSet<()>,
    uplink: Option<UplinkDriver>,
    shared_hub: Arc<SharedHub>,
    events: mpsc::Receiver<SourceEvent>,
    stored: mpsc::Receiver<StoreOutput>,
    link: Option<(ros::RobotLinkSettings, mpsc::Receiver<ros::RobotLinkInput>)>,
    policy: Option<(PolicyFile, mpsc::Receiver<Page>)>,
}

impl Host {
    /// Claims a name, recovers the journal, listens, and lists the runner for local clients.
    pub async fn open(options: HostOptions, profile: Profile) -> io::Result<(Self, Port)> {
        let HostOptions {
            home,
            name,
            listen,
            tls,
            insecure,
            journal_mib,
            ros,
            policy,
            ask,
            broker,
        } = options;
        if !listen.ip().is_loopback() && tls.is_none() && !insecure {
            let message = format!(
                "{listen} is beyond loopback, where tokens would travel in the clear: \
                 add --tls-cert and --tls-key, or --insecure, or reach it by ssh://"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let given_token = Token::from_environment()?;
        // A token from the environment is never saved, so local clients get a random one instead.
        let control_token = match given_token {
            Some(_) => Token::random(),
            None => home.stored_token(&name, Role::Control)?,
        };
        let watch_token = home.stored_token(&name, Role::Watch)?;
        let control_tokens = given_token.into_iter().chain([control_token.clone()]);
        let tokens = control_tokens.map(|token| (token, Role::Control));
        let tokens = tokens.chain([(watch_token.clone(), Role::Watch)]).collect();
        let tokens = Tokens::new(tokens, &home, &name);
        let listener = Listener::bind(listen, tls, tokens.clone()).await?;
        let _token_reader = JoinSet::from_iter([tokens.follow(home.clone(), name.clone())]);

        let mut claim = home.claim(&name)?;
        let (store, recovered, earlier) = Store::open(
            &claim.folder,
            &home.folders_sharing_ledger(&name),
            journal_mib.saturating_mul(1 << 20),
        )?;
        let now = Now::read();
        let identity = Identity {
            name: claim.name.to_string(),
            family: name.to_string(),
            stream: new_id("run"),
            profile: Profile { has_link: ros.is_some(), ..profile },
            started_mono_ms: now.mono_ms,
        };
        let (to_source, instructions) = mpsc::channel(LONG_QUEUE);
        let (event_sender, events) = mpsc::channel(SHORT_QUEUE);
        let (link_sender, link_inputs) = mpsc::channel(LONG_QUEUE);
        let link = ros.map(|settings| (settings, link_inputs));
        let (job_sender, jobs) = jobs::queue();
        let (done, stored) = mpsc::channel(LONG_QUEUE);
        std::thread::Builder::new().name("store".into()).spawn(move || store.run(jobs, done))?;
        let mut hub = Hub::start(identity, recovered, earlier, now);
        let asking = ask.then_some(ControlInput::Policy(PolicyInput::Ask));
        policy.iter().map(PolicyFile::loaded).chain(asking).for_each(|it| hub.handle(it, now));
        let (page_sender, pages) = mpsc::channel(alert_program::MAX_WAITING);
        let policy = policy.map(|file| (file, pages));
        let shared_hub =
            Arc::new(SharedHub::new(hub, to_source, link_sender.clone(), job_sender, page_sender));
        let uplink =
            broker.map(|it| UplinkDriver::new(it, &claim.name, &claim.folder, shared_hub.clone()));

        let local_url = format!("ws://{}", reachable_here(listener.plain_address()?));
        claim.publish(&Listing { url: local_url, control_token, watch_token })?;
        let url = listener.url()?;
        let port = Port { events: event_sender, instructions, link: link_sender };
        Ok((
            Self {
                claim,
                url,
                listener,
                _token_reader,
                uplink,
                shared_hub,
                events,
                stored,
                link,
                policy,
            },
            port,
        ))
    }

    /// The runner's name. It has a number added if the requested name was taken.
    pub fn name(&self) -> &SafeName {
        &self.claim.name
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn journal(&self) -> PathBuf {
        self.claim.folder.join(recording::journal::FILE)
    }

    /// Puts objective events from the journal back into the snapshot, without rewriting them.
    pub fn recall(&self, events: &[Event]) {
        self.shared_hub.update(|hub, _| events.iter().for_each(|event| hub.recall(event)));
    }

    /// Serves until `until` returns a reason to exit, then cancels all work and sends the stop
    /// sequences. The source must therefore keep following instructions until this returns.
    pub async fn serve(self, until: impl Future<Output = String>) {
        let Self {
            claim,
            mut listener,
            _token_reader,
            uplink,
            shared_hub,
            mut events,
            mut stored,
            link,
            policy,
            ..
        } = self;
        // The robot link's events skip the queues, so none can be older than its last instruction.
        let mut linking = JoinSet::from_iter(link.map(|(settings, inputs)| {
            let shared_hub = shared_hub.clone();
            ros::task::run(settings, inputs, move |event| {
                shared_hub.handle(ControlInput::Link(event))
            })
        }));
        let mut on_site = JoinSet::from_iter(uplink.map(UplinkDriver::run));
        let (mut reloading, mut paging) = (JoinSet::new(), JoinSet::new());
        if let Some((file, pages)) = policy {
            paging.spawn(alert_program::serve(pages, file.folder().into(), shared_hub.clone()));
            reloading.spawn(file.follow(shared_hub.clone()));
        }
        let working = async {
            let reason = tokio::select! {
                biased;
                reason = until => reason,
                () = pump(&shared_hub, &mut events, &mut stored, |_| false) => "its source has ended".into(),
            };
            tracing::info!(reason, "shutting down");
            shared_hub.handle(ControlInput::ShutDown);
            let stopping = pump(&shared_hub, &mut events, &mut stored, |it| {
                it.control().has_finished_stopping()
            });
            if timeout(SHUTDOWN_TIMEOUT, stopping).await.is_err() {
                tracing::warn!("exiting before all work has stopped");
            }
            linking.abort_all();
            reloading.abort_all();
            if shared_hub.read(|hub| hub.control().is_at_rest()) {
                claim.mark_at_rest();
            }
            shared_hub.handle(ControlInput::Exit { reason });
        };
        tokio::select! {
            biased;
            () = working => {}
            () = listener.serve(&shared_hub) => {}
        }
        shared_hub.close_queues();
        let storing = async {
            while let Some(done) = stored.recv().await {
                deliver(&shared_hub, done);
            }
        };
        shared_hub.changed.send_replace(());
        // An alert program that outlasts this is left to finish, as its alert may be about this exit.
        let draining = async {
            tokio::join!(storing, listener.drain(), paging.join_next(), on_site.join_next())
        };
        let _ = timeout(DRAIN_TIMEOUT, draining).await;
        drop(claim);
    }
}

/// Feeds the hub source events, store results and ticks, until `is_done` or the source ends.
async fn pump(
    shared_hub: &SharedHub,
    events: &mut mpsc::Receiver<SourceEvent>,
    stored: &mut mpsc::Receiver<StoreOutput>,
    is_done: impl Fn(&Hub) -> bool,
) {
    let mut changed = shared_hub.changed.subscribe();
    loop {
        changed.mark_unchanged();
        let (done, deadline) =
            shared_hub.read(|hub| (is_done(hub), hub.control().deadline_mono_ms()));
        if done {
            return;
        }
        tokio::select! {
            biased;
            Some(done) = stored.recv() => deliver(shared_hub, done),
            () = clock::sleep_until(deadline) => shared_hub.handle(ControlInput::Tick),
            event = events.recv() => match event {
                Some(event) => shared_hub.handle(ControlInput::Source(event)),
                None => return,
            },
            () = shared_hub.flush_instructions() => {}
            _ = changed.changed() => {}
        }
    }
}

fn deliver(shared_hub: &SharedHub, done: StoreOutput) {
    match done {
        StoreOutput::Input(input) => shared_hub.handle(input),
        StoreOutput::History { caller, page } => {
            shared_hub.update(|hub, _| hub.history_read(caller, page))
        }
    }
}

fn reachable_here(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

#[cfg(test)]
mod tests;
