//! A runner's endpoint: listener, tokens, journal and discovery, around the rules of control.

mod backlog;
mod connection;
mod database;
mod handshake;
mod hub;
mod item_events;
mod jobs;
mod journal;
mod listener;
mod order_queue;
mod restore;
mod shared_hub;
mod shared_ledger;
mod snapshot;
mod store;

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use hub::Hub;
use listener::Listener;
use shared_hub::SharedHub;
use store::{Store, StoreOutput};
use tokio::{sync::mpsc, task::JoinSet, time::timeout};
use tokio_rustls::TlsAcceptor;

use crate::{
    clock::{self, Now},
    control::{
        ControlInput, Identity,
        source::{Instruction, Profile, SourceEvent},
    },
    home::{Claim, Home, Listing, Name, Token},
    protocol::{Event, new_id, rpc::Role},
    recording, ros,
};

pub const DEFAULT_JOURNAL_MIB: u64 = 256;
/// MCP clients kill a server about four seconds after they close its input.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(2_500);
const FAREWELL_TIMEOUT: Duration = Duration::from_millis(500);
/// The rules never wait for the source, nor the store for the rules, so those queues are long.
const LONG_QUEUE: usize = 65_536;
const SHORT_QUEUE: usize = 1_024;

#[derive(Clone)]
pub struct HostOptions {
    pub home: Home,
    pub name: Name,
    pub listen: SocketAddr,
    pub tls: Option<TlsAcceptor>,
    /// Allows `listen` to be beyond loopback without `tls`.
    pub insecure: bool,
    pub journal_mib: u64,
    /// Gives the runner a link of its own to the robots that its source names.
    pub ros: Option<ros::RobotLinkSettings>,
}

impl HostOptions {
    /// On loopback, on a free port.
    pub fn new(home: Home, name: Name) -> Self {
        Self {
            home,
            name,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            tls: None,
            insecure: false,
            journal_mib: DEFAULT_JOURNAL_MIB,
            ros: None,
        }
    }
}

/// A source's end of a host. Dropping every sender of `reports` shuts the host down.
pub struct Port {
    pub events: mpsc::Sender<SourceEvent>,
    pub instructions: mpsc::Receiver<Instruction>,
    link: mpsc::Sender<ros::RobotLinkInput>,
}

impl Port {
    /// It does nothing on a runner that has no robot link.
    pub fn send_to_robot_link(&self, input: ros::RobotLinkInput) {
        drop(self.link.try_send(input));
    }
}

pub struct Host {
    claim: Claim,
    url: String,
    listener: Listener,
    shared_hub: Arc<SharedHub>,
    reports: mpsc::Receiver<SourceEvent>,
    stored: mpsc::Receiver<StoreOutput>,
    link: Option<(ros::RobotLinkSettings, mpsc::Receiver<ros::RobotLinkInput>)>,
}

impl Host {
    /// Takes a name, recovers the journal, listens, and lists the runner for local clients.
    pub async fn open(options: HostOptions, profile: Profile) -> io::Result<(Self, Port)> {
        let HostOptions { home, name, listen, tls, insecure, journal_mib, ros } = options;
        if !listen.ip().is_loopback() && tls.is_none() && !insecure {
            let message = format!(
                "{listen} is beyond loopback, where tokens would travel in the clear: \
                 add --tls-cert and --tls-key, or --insecure, or reach it by ssh://"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let given_token = Token::from_environment()?;
        // A token from the environment is never written down, so local clients get one of this run.
        let control_token = match given_token {
            Some(_) => Token::random(),
            None => home.stored_token(&name, Role::Control)?,
        };
        let watch_token = home.stored_token(&name, Role::Watch)?;
        let control_keys = given_token
            .into_iter()
            .chain([control_token.clone()])
            .map(|token| (token, Role::Control));
        let keys = control_keys.chain([(watch_token.clone(), Role::Watch)]).collect();
        let listener = Listener::bind(listen, tls, Arc::new(keys)).await?;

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
        let (order_sender, orders) = mpsc::channel(LONG_QUEUE);
        let (report_sender, reports) = mpsc::channel(SHORT_QUEUE);
        let (link_sender, link_inputs) = mpsc::channel(LONG_QUEUE);
        let link = ros.map(|settings| (settings, link_inputs));
        let (job_sender, jobs) = jobs::queue();
        let (done, stored) = mpsc::channel(LONG_QUEUE);
        std::thread::Builder::new().name("store".into()).spawn(move || store.run(jobs, done))?;
        let shared_hub = Arc::new(SharedHub::new(
            Hub::start(identity, recovered, earlier, now),
            order_sender,
            link_sender.clone(),
            job_sender,
        ));

        let local_url = format!("ws://{}", reachable_here(listener.plain_address()?));
        claim.publish(&Listing { url: local_url, control_token, watch_token })?;
        let url = listener.url()?;
        Ok((
            Self { claim, url, listener, shared_hub, reports, stored, link },
            Port { events: report_sender, instructions: orders, link: link_sender },
        ))
    }

    /// The name that it got, which may have a number added.
    pub fn name(&self) -> &Name {
        &self.claim.name
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn journal(&self) -> PathBuf {
        self.claim.folder.join(recording::journal::FILE)
    }

    /// Puts objectives' records from the journal back in the present. They are not logged again.
    pub fn recall(&self, events: &[Event]) {
        self.shared_hub.update(|hub, _| events.iter().for_each(|event| hub.recall(event)));
    }

    /// Serves until `until` gives a reason to end. Then it cancels all work and sends the stop
    /// sequences, so the source must go on obeying orders until this returns.
    pub async fn serve(self, until: impl Future<Output = String>) {
        let Self { claim, mut listener, shared_hub, mut reports, mut stored, link, .. } = self;
        // Its reports wait in no queue, so none can be older than an order that it has been given.
        let mut linking = JoinSet::from_iter(link.map(|(settings, inputs)| {
            let shared_hub = shared_hub.clone();
            ros::task::run(settings, inputs, move |report| {
                shared_hub.handle(ControlInput::Link(report))
            })
        }));
        let working = async {
            let reason = tokio::select! {
                biased;
                reason = until => reason,
                () = pump(&shared_hub, &mut reports, &mut stored, |_| false) => "its source has ended".into(),
            };
            shared_hub.handle(ControlInput::ShutDown);
            let _ = timeout(
                SHUTDOWN_TIMEOUT,
                pump(&shared_hub, &mut reports, &mut stored, |hub| {
                    hub.control().has_finished_stopping()
                }),
            )
            .await;
            linking.abort_all();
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
        shared_hub.close_store();
        let storing = async {
            while let Some(done) = stored.recv().await {
                deliver(&shared_hub, done);
            }
        };
        shared_hub.changed.send_replace(());
        let _ = timeout(FAREWELL_TIMEOUT, async { tokio::join!(storing, listener.drain()) }).await;
        drop(claim);
    }
}

/// Feeds the hub until `is_done`, or until the source has gone.
async fn pump(
    shared_hub: &SharedHub,
    reports: &mut mpsc::Receiver<SourceEvent>,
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
            report = reports.recv() => match report {
                Some(report) => shared_hub.handle(ControlInput::Source(report)),
                None => return,
            },
            () = shared_hub.flush_orders() => {}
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
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

#[cfg(test)]
mod tests;
