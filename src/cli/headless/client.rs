//! A command's links to its runners, and what it has learnt through them.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{Common, Failure, output};
use crate::{
    cli::{note, runners},
    clock::{self, Now},
    config::Config,
    fleet::{Fleet, RunnerView, words},
    link::{Delivery, LinkRequest, Links, OutageKind, RunnerName, SyncDetail, Update},
    protocol::{Cursor, rpc::HistoryQuery},
};

/// How long a runner may stay silent before a command gives up on it.
const TIMEOUT_MS: u64 = 4_000;
/// A login takes some ten round trips, and as many again for each jump host.
const SSH_TIMEOUT_MS: u64 = 20_000;
/// How long a runner that keeps sending bytes may take over one answer.
pub const SLOWEST_MS: u64 = 60_000;

/// How long a runner's whole present is waited for, only to word a report.
const BRIEF_MS: u64 = 1_500;
/// How much memory missions may take, where one is read with all its inputs and outputs.
const BULK_BYTES: usize = 1 << 30;
pub const NO_RUNNER: &str = "no runner is running here: start one with `reins serve --sim`, \
                             `reins serve --ros URL` or `reins attach -- CMD`, or name one with \
                             --runner";

pub struct Client {
    links: Links,
    pub fleet: Fleet,
    pub operator: String,
    /// Why the configured runners were left out of a stop.
    unread_configuration: Option<String>,
    /// The runners were named, so one that has exited is a failure.
    pub named: bool,
    /// Each runner's first `synced`: a stop accepted after it makes this command's start stale.
    seen: HashMap<RunnerName, Cursor>,
    /// News of commands, each with its id, until it is taken.
    pub deliveries: VecDeque<(RunnerName, String, Delivery)>,
    /// Runners that owe an answer from their history, or their telemetry.
    recalling: HashSet<RunnerName>,
}

impl Client {
    pub fn dial(common: &Common, detail: SyncDetail) -> Result<Self, Failure> {
        Self::dial_with(common, &runners::configuration()?, detail)
    }

    pub fn watch(common: &Common) -> Result<Self, Failure> {
        let config = runners::configuration()?;
        Ok(Self::new(
            runners::watch(common.runners.clone(), &common.access, &config)?,
            common,
            &config,
        ))
    }

    /// A mistake in the configuration must not keep a stop from the runners that need none.
    pub fn dial_to_stop(common: &Common, detail: SyncDetail) -> Result<Self, Failure> {
        Self::dial(common, detail).or_else(|failure| {
            match Self::dial_with(common, &Config::default(), detail) {
                Ok(client) => {
                    Ok(Self { unread_configuration: Some(failure.into_cause()), ..client })
                }
                Err(_) => {
                    note("the stop was NOT SENT");
                    Err(failure)
                }
            }
        })
    }

    /// What to say of the runners that a stop left out.
    pub fn left_out(&self) -> Option<String> {
        let unread = self
            .unread_configuration
            .iter()
            .map(|cause| format!("NOT SENT to any configured runner: {cause}"));
        let surplus = (self.links.surplus().len() > 0).then(|| {
            let names = words::list(self.links.surplus(), usize::MAX);
            format!(
                "NOT SENT to {names}: one client dials no more runners, so name these with --runner"
            )
        });
        unread.chain(surplus).reduce(|one, other| format!("{one}; {other}"))
    }

    fn dial_with(common: &Common, config: &Config, detail: SyncDetail) -> Result<Self, Failure> {
        let links = runners::connect(common.runners.clone(), &common.access, config, detail)?;
        Ok(Self::new(links, common, config))
    }

    fn new(links: Links, common: &Common, config: &Config) -> Self {
        let mut client = Self {
            links,
            operator: config.operator(),
            unread_configuration: None,
            fleet: Fleet::default(),
            named: !common.runners.is_empty(),
            seen: HashMap::new(),
            deliveries: VecDeque::new(),
            recalling: HashSet::new(),
        };
        client.fold_ready();
        client
    }

    pub fn keeping_bulk(mut self) -> Self {
        self.fleet.keep(BULK_BYTES);
        self
    }

    /// Waits for each runner's whole present. It fails only if no runner answers.
    pub async fn loaded(mut self) -> Result<Self, Failure> {
        self.settle().await;
        self.require_any().map(|()| self)
    }

    pub fn require_any(&self) -> Result<(), Failure> {
        if self.synced().next().is_none() {
            self.require_all()?;
            return Err(Failure::Unreachable(NO_RUNNER.into()));
        }
        Ok(())
    }

    /// Looks on this machine for runners that died and left a robot in motion.
    pub async fn add_dead_runners(&mut self) {
        self.links.add_dead_runners().await;
        self.fold_ready();
    }

    pub fn death_notices(&self) -> Vec<String> {
        self.fleet
            .runners()
            .filter_map(|runner| self.fleet.exit_warning(runner, Now::read()))
            .collect()
    }

    /// A dead runner is no longer named for what it left in motion.
    pub fn settle_dead_runner(&self, name: &RunnerName) {
        if let Ok(name) = name.parse() {
            self.links.address_book().home.mark_at_rest(&name);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &RunnerName> {
        self.links.names()
    }

    /// False for a machine behind ssh that has listed no runner yet.
    pub fn is_runner(&self, name: &RunnerName) -> bool {
        self.links.is_runner(name)
    }

    pub fn timeout_ms(&self) -> u64 {
        if self.links.uses_ssh() { SSH_TIMEOUT_MS } else { TIMEOUT_MS }
    }

    /// The runners whose present is known.
    pub fn synced(&self) -> impl Iterator<Item = &RunnerView> {
        self.fleet.runners().filter(|runner| runner.cursor.is_some())
    }

    pub fn seen(&self, name: &RunnerName) -> Option<&Cursor> {
        self.seen.get(name)
    }

    pub fn request(&mut self, name: &RunnerName, request: LinkRequest) {
        if matches!(
            request,
            LinkRequest::Find(_)
                | LinkRequest::LoadPast { .. }
                | LinkRequest::WatchTelemetry { .. }
        ) {
            self.recalling.insert(name.clone());
        }
        self.links.send(name, request);
    }

    pub fn is_recalling(&self, name: &RunnerName) -> bool {
        self.recalling.contains(name)
    }

    pub fn outage(&self, name: &RunnerName) -> Option<OutageKind> {
        Some(self.fleet.runner(name)?.outage.as_ref()?.kind)
    }

    /// It has exited or turned this client away, so waiting for it is of no use.
    pub fn is_closed(&self, name: &RunnerName) -> bool {
        self.outage(name).is_some_and(|kind| kind != OutageKind::Unreachable)
    }

    /// The next update, not yet folded.
    pub async fn receive(&mut self) -> (RunnerName, Update) {
        self.links.next().await
    }

    pub fn fold(&mut self, name: &RunnerName, update: Update) {
        match &update {
            Update::Synced { cursor, .. } => {
                self.seen.entry(name.clone()).or_insert_with(|| cursor.clone());
            }
            Update::Past { .. } | Update::Found { more: false, .. } | Update::Telemetry(_) => {
                self.recalling.remove(name);
            }
            Update::Command { command_id, state } => {
                self.deliveries.push_back((name.clone(), command_id.clone(), state.clone()));
            }
            _ => {}
        }
        self.fleet.apply(name, update, Now::read());
    }

    fn fold_ready(&mut self) {
        while let Some((name, update)) = self.links.try_next() {
            self.fold(&name, update);
        }
    }

    /// Folds the next updates. False if `deadline_mono_ms` came first.
    pub async fn advance(&mut self, deadline_mono_ms: u64) -> bool {
        tokio::select! {
            biased;
            () = clock::sleep_until(Some(deadline_mono_ms)) => false,
            (name, update) = self.links.next() => {
                self.fold(&name, update);
                self.fold_ready();
                true
            }
        }
    }

    pub async fn wait_for(&mut self, longest_ms: u64, done: impl Fn(&Self) -> bool) {
        let deadline = Now::read().mono_ms + longest_ms;
        while !done(self) && self.advance(deadline).await {}
    }

    /// Waits for every runner's whole present.
    pub async fn settle(&mut self) {
        self.wait_on(|client, name| !client.fleet.runner(name).is_some_and(RunnerView::is_loaded))
            .await;
    }

    /// A robot that only ended work names is not in an outline.
    pub async fn load_briefly(&mut self, is_wanted: impl Fn(&RunnerView) -> bool) {
        let is_loading = |runner: &RunnerView| {
            is_wanted(runner) && !runner.is_loaded() && runner.outage.is_none()
        };
        self.wait_for(BRIEF_MS, |client| !client.fleet.runners().any(is_loading)).await;
    }

    /// Waits until these runners have told of their robots, halts and running work.
    pub async fn outline(&mut self, is_wanted: impl Fn(&RunnerName) -> bool) {
        for name in Vec::from_iter(self.names().filter(|name| is_wanted(name)).cloned()) {
            self.request(&name, LinkRequest::Subscribe);
        }
        self.wait_on(|client, name| is_wanted(name) && client.seen(name).is_none()).await;
    }

    /// Waits for what has been asked of the runners' history.
    pub async fn recall(&mut self) {
        self.wait_on(Self::is_recalling).await;
    }

    /// Waits until each runner that `is_awaited` is no longer so, is down, or has fallen silent.
    async fn wait_on(&mut self, is_awaited: impl Fn(&Self, &RunnerName) -> bool) {
        let began = Now::read().mono_ms;
        loop {
            let awaited = self.names().filter(|n| is_awaited(self, n) && self.outage(n).is_none());
            let heard =
                |name: &RunnerName| self.fleet.runner(name).map(|r| r.heartbeat.heard_mono_ms);
            let Some(heard) = awaited.map(|name| heard(name).unwrap_or(0)).max() else { return };
            if !self.advance((heard.max(began) + self.timeout_ms()).min(began + SLOWEST_MS)).await {
                return;
            }
        }
    }

    fn owes(&self, name: &RunnerName) -> bool {
        !self.seen.contains_key(name) || self.is_recalling(name)
    }

    /// Loads from every runner's history whatever has an id that starts with `prefix`.
    pub async fn search(&mut self, prefix: &str) {
        let query = HistoryQuery { about: Some(prefix.into()), ..HistoryQuery::default() };
        let names: Vec<_> = self.synced().map(|runner| runner.name.clone()).collect();
        for name in &names {
            self.request(name, LinkRequest::Find(query.clone()));
        }
        self.recall().await;
    }

    /// Asks for what is newer than these robots' records. Past the limit of one request, the
    /// records are all that there is.
    pub async fn load_telemetry(&mut self, robot_ids: &[String]) {
        let wanted =
            self.fleet.telemetry_holders(robot_ids.iter().map(String::as_str), Now::read());
        for (name, robot_ids) in &wanted {
            self.request(name, LinkRequest::WatchTelemetry { robot_ids: robot_ids.clone() });
        }
        self.recall().await;
    }

    /// Why nothing has come from this runner. `None` for a local one that has merely exited.
    pub fn silence(&self, name: &RunnerName) -> Option<String> {
        match self.fleet.runner(name).and_then(|runner| runner.outage.as_ref()) {
            Some(outage) if outage.kind == OutageKind::Exited && !self.named => None,
            Some(outage) => Some(format!("{name}: {}", outage.message)),
            None => Some(format!("{name}: no answer within {} seconds", self.timeout_ms() / 1_000)),
        }
    }

    fn unreached(&self) -> impl Iterator<Item = String> {
        self.names().filter(|name| self.owes(name)).filter_map(|name| self.silence(name))
    }

    pub fn require_all(&self) -> Result<(), Failure> {
        let lines: Vec<_> = self.unreached().map(|line| output::one_line(&line)).collect();
        if lines.is_empty() { Ok(()) } else { Err(Failure::Unreachable(lines.join("\n"))) }
    }

    /// For a command that has what it needs from another runner.
    pub fn note_unreached(&self) {
        self.unreached().for_each(|line| output::note(&line));
    }

    /// Something was not found: a refusal, unless it may be on a runner that was not reached.
    pub fn not_found(&self, message: &str) -> Failure {
        let message = output::one_line(message);
        match self.require_all() {
            Err(Failure::Unreachable(causes)) => {
                Failure::Unreachable(format!("{message}\n{causes}"))
            }
            _ if self.synced().next().is_none() => Failure::Unreachable(NO_RUNNER.into()),
            _ => Failure::Refused(message),
        }
    }
}
