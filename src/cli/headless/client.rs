//! The connections of one headless command to its runners, and the state received through them.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::{CommonFlags, Failure, output};
use crate::{
    cli::{note, runners},
    clock::{self, Now},
    config::Config,
    fleet::{Fleet, MissionRun, RunnerView, words},
    link::{
        Delivery, LinkRequest, Links, MAX_SUBSCRIPTIONS, OutageKind, RunnerName, SyncDetail, Update,
    },
    protocol::{Cursor, Millis, rpc::HistoryQuery},
    report::Tally,
    site::SiteHalt,
};

/// How long a runner may stay silent before a command gives up on it.
const TIMEOUT_MS: u64 = 4_000;
/// The timeout over ssh, where a login takes about ten round trips, and ten more per jump host.
const SSH_TIMEOUT_MS: u64 = 20_000;
/// The longest wait for one answer, even from a runner that keeps sending data.
pub const MAX_WAIT_MS: u64 = 60_000;

/// How long to wait for a runner's full state when it is needed only to improve a message.
const BRIEF_LOAD_MS: u64 = 1_500;
/// The memory limit for missions, in commands that load all of a mission's inputs and outputs.
const LARGE_VALUES_BYTES: usize = 1 << 30;
const NO_RUNNER: &str = "no runner is running here: start one with `reins serve --sim`, \
                         `reins serve --ros URL` or `reins attach -- CMD`, or name one with \
                         --runner";

pub struct Client {
    links: Links,
    pub fleet: Fleet,
    /// It counts nothing unless the command has asked for that.
    pub tally: Tally,
    is_tallying: bool,
    pub operator: String,
    /// Set if the configuration was unusable, so that a stop was sent without its runners.
    config_error: Option<Failure>,
    /// Whether the user gave `--runner`. If so, a runner that has exited counts as a failure.
    pub is_explicit: bool,
    /// The position in each runner's events when this client first saw its state. A start command
    /// carries it, so that the runner can refuse the command if a stop has come since.
    seen: HashMap<RunnerName, Cursor>,
    /// The halts that each site's broker held when this client first listed the site.
    pub seen_site_halts: BTreeMap<RunnerName, Vec<SiteHalt>>,
    /// Updates on sent commands that have not been handled yet, as (runner, command id, state).
    pub deliveries: VecDeque<(RunnerName, String, Delivery)>,
    /// The runners that have yet to answer a request for history or telemetry.
    querying: HashSet<RunnerName>,
}

impl Client {
    pub fn dial(common: &CommonFlags, detail: SyncDetail) -> Result<Self, Failure> {
        Self::dial_with(common, &runners::configuration()?, detail)
    }

    pub fn watch(common: &CommonFlags) -> Result<Self, Failure> {
        let config = runners::configuration()?;
        let links = runners::watch(common.runners.clone(), &common.access, &config)?;
        Ok(Self::new(links, common, &config))
    }

    /// Like [`Self::dial`], but falls back to the default configuration, so that a mistake in the
    /// file cannot keep a stop from reaching local runners.
    pub fn dial_to_stop(common: &CommonFlags, detail: SyncDetail) -> Result<Self, Failure> {
        Self::dial(common, detail).or_else(|failure| {
            let Ok(client) = Self::dial_with(common, &Config::default(), detail) else {
                note("the stop was NOT SENT");
                return Err(failure);
            };
            Ok(Self { config_error: Some(failure), ..client })
        })
    }

    /// A warning about the runners that this client did not dial, and that a stop therefore misses.
    pub fn undialled_warning(&self) -> Option<String> {
        let unread = self.config_error.iter();
        let unread = unread.map(|cause| format!("NOT SENT to any configured runner: {cause}"));
        let surplus = (self.links.surplus().len() > 0).then(|| {
            let names = words::list(self.links.surplus(), usize::MAX);
            format!(
                "NOT SENT to {names}: one client dials no more runners, so name these with --runner"
            )
        });
        unread.chain(surplus).reduce(|one, other| format!("{one}; {other}"))
    }

    fn dial_with(flags: &CommonFlags, config: &Config, sync: SyncDetail) -> Result<Self, Failure> {
        let links = runners::connect(flags.runners.clone(), &flags.access, config, sync)?;
        Ok(Self::new(links, flags, config))
    }

    fn new(links: Links, common: &CommonFlags, config: &Config) -> Self {
        let mut client = Self {
            links,
            operator: config.operator(),
            config_error: None,
            fleet: Fleet::default(),
            tally: Tally::keeping(0),
            is_tallying: false,
            is_explicit: !common.runners.is_empty(),
            seen: HashMap::new(),
            seen_site_halts: BTreeMap::new(),
            deliveries: VecDeque::new(),
            querying: HashSet::new(),
        };
        client.fold_ready();
        client
    }

    pub fn with_large_values(mut self) -> Self {
        self.fleet.keep(LARGE_VALUES_BYTES);
        self
    }

    pub fn with_tally(self, tally: Tally) -> Self {
        Self { tally, is_tallying: true, ..self }
    }

    /// Loads each runner's history until no event after `from` is missing. It needs a tally.
    pub async fn load_back_to(&mut self, from: Millis) {
        loop {
            let lacking = self.synced().filter(|runner| {
                let can_answer = runner.outage.is_none() && !self.is_querying(&runner.name);
                can_answer && runner.has_older_history() && self.tally.lacks(&runner.name, from)
            });
            let lacking = Vec::from_iter(lacking.map(|runner| runner.name.clone()));
            if lacking.is_empty() {
                return;
            }
            lacking.iter().for_each(|name| self.request(name, LinkRequest::LoadPast { pages: 1 }));
            self.await_queries().await;
        }
    }

    /// Waits for each runner's full state. Fails only if no runner answers.
    pub async fn loaded(mut self) -> Result<Self, Failure> {
        self.await_full_state().await;
        let left_out =
            self.fleet.runners().filter(|it| it.is_summarized() && it.is_loaded()).count();
        if left_out > 0 {
            let runners = words::count(left_out, "runner");
            note(&format!(
                "{runners} past the first {MAX_SUBSCRIPTIONS} of a site gave only a summary, with no history"
            ));
        }
        self.require_any().map(|()| self)
    }

    pub fn require_any(&self) -> Result<(), Failure> {
        if self.synced().next().is_none() {
            self.require_all()?;
            return Err(Failure::Unreachable(self.no_runner_lines().join("\n")));
        }
        Ok(())
    }

    /// Says that there is no runner, first on each site or ssh host that was reached, and then here.
    pub fn no_runner_lines(&self) -> Vec<String> {
        let empty = self.fleet.runners().filter(|it| !self.is_runner(&it.name));
        let empty = empty.filter_map(|it| Some((&it.name, &it.outage.as_ref()?.message)));
        let lines = empty.map(|(name, cause)| output::one_line(&format!("{name}: {cause}")));
        lines.chain([NO_RUNNER.into()]).collect()
    }

    /// Adds the local runners that died while one of their robots may have been moving.
    pub async fn add_dead_runners(&mut self) {
        self.links.add_dead_runners().await;
        self.fold_ready();
    }

    /// Stops future warnings about the robots that this dead runner may have left moving.
    pub fn dismiss_dead_runner(&self, name: &RunnerName) {
        if let Ok(name) = name.parse() {
            self.links.address_book().home.mark_at_rest(&name);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &RunnerName> {
        self.links.names()
    }

    /// False if `name` is an ssh host or a site that has not listed its runners yet.
    pub fn is_runner(&self, name: &RunnerName) -> bool {
        self.links.is_runner(name)
    }

    pub fn timeout_ms(&self) -> u64 {
        if self.links.uses_ssh() { SSH_TIMEOUT_MS } else { TIMEOUT_MS }
    }

    /// The runners that have themselves sent at least a summary of their state.
    pub fn synced(&self) -> impl Iterator<Item = &RunnerView> {
        self.fleet.runners().filter(|runner| runner.cursor.is_some() && !runner.is_unconfirmed())
    }

    pub fn mission(&self, runner: &RunnerName, id: &str) -> Option<(&RunnerView, &MissionRun)> {
        let runner = self.fleet.runner(runner)?;
        Some((runner, runner.record.mission(id)?))
    }

    pub fn seen(&self, name: &RunnerName) -> Option<&Cursor> {
        self.seen.get(name)
    }

    pub fn request(&mut self, name: &RunnerName, request: LinkRequest) {
        use LinkRequest::{Find, LoadPast, WatchTelemetry};
        if matches!(request, Find(_) | LoadPast { .. } | WatchTelemetry { .. }) {
            self.querying.insert(name.clone());
        }
        self.links.send(name, request);
    }

    /// Asks for a runner's state, unless its site's summaries give that.
    pub fn subscribe(&mut self, name: &RunnerName) {
        if self.fleet.runner(name).is_none_or(|runner| runner.site.is_none()) {
            self.request(name, LinkRequest::Subscribe);
        }
    }

    pub fn is_querying(&self, name: &RunnerName) -> bool {
        self.querying.contains(name)
    }

    pub fn outage(&self, name: &RunnerName) -> Option<OutageKind> {
        Some(self.fleet.runner(name)?.outage.as_ref()?.kind)
    }

    /// Whether the runner has exited or rejected this client, so that waiting for it is pointless.
    pub fn is_closed(&self, name: &RunnerName) -> bool {
        self.outage(name).is_some_and(|kind| kind != OutageKind::Unreachable)
    }

    /// Waits for the next update. The caller must pass it to [`Self::fold`] to apply it.
    pub async fn receive(&mut self) -> (RunnerName, Update) {
        self.links.next().await
    }

    pub fn fold(&mut self, name: &RunnerName, update: Update) {
        match &update {
            Update::SiteHalts(halts) if self.fleet.runner(name).is_some() => {
                self.seen_site_halts.entry(name.clone()).or_insert_with(|| halts.clone());
            }
            // No command may act or report on only some of a runner's robots.
            Update::Summary(summary) if summary.is_partial && !summary.is_loading => {
                self.links.send(name, LinkRequest::Subscribe);
            }
            Update::Past { .. } | Update::Found { more: false, .. } | Update::Telemetry(_) => {
                self.querying.remove(name);
            }
            Update::Command { command_id, state } => {
                self.deliveries.push_back((name.clone(), command_id.clone(), state.clone()));
            }
            _ => {}
        }
        let now = Now::read();
        if self.is_tallying {
            let ahead_ms = self.fleet.runner(name).map_or(0, |it| it.clock(now) - now.wall_ms);
            self.tally.follow(name, &update, ahead_ms);
        }
        self.fleet.apply(name, update, now);
        let heard = self.fleet.runner(name).filter(|runner| !runner.is_unconfirmed());
        if let Some(cursor) = heard.and_then(|runner| runner.cursor.as_ref()) {
            self.seen.entry(name.clone()).or_insert_with(|| cursor.clone());
        }
    }

    fn fold_ready(&mut self) {
        while let Some((name, update)) = self.links.try_next() {
            self.fold(&name, update);
        }
    }

    /// Waits for updates and applies them. Returns false if the deadline passed first.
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

    /// Waits until every runner has sent its full state, is down, or has timed out.
    pub async fn await_full_state(&mut self) {
        self.wait_on(|it, name| !it.fleet.runner(name).is_some_and(RunnerView::is_loaded)).await;
    }

    /// Waits briefly for the full state of the chosen runners. The summary that they send first
    /// omits robots that appear only in finished work.
    pub async fn load_briefly(&mut self, is_wanted: impl Fn(&RunnerView) -> bool) {
        let is_loading = |runner: &RunnerView| {
            is_wanted(runner) && !runner.is_loaded() && runner.outage.is_none()
        };
        self.wait_for(BRIEF_LOAD_MS, |client| !client.fleet.runners().any(is_loading)).await;
    }

    /// Waits until the chosen runners have sent a summary: their robots, halts and running work.
    pub async fn await_summary(&mut self, is_wanted: impl Fn(&RunnerName) -> bool) {
        for name in Vec::from_iter(self.names().filter(|name| is_wanted(name)).cloned()) {
            self.subscribe(&name);
        }
        self.wait_on(|client, name| is_wanted(name) && client.seen(name).is_none()).await;
    }

    /// Waits until each runner that is reached both ways has answered through its site too.
    pub async fn await_both_ways(&mut self) {
        self.wait_for(self.timeout_ms(), |client| !client.links.awaits_site_of_twin()).await;
    }

    /// Waits for the answers to all pending requests for history or telemetry.
    pub async fn await_queries(&mut self) {
        self.wait_on(Self::is_querying).await;
    }

    /// Waits while `is_awaited` holds for some runner that is connected and has not timed out.
    async fn wait_on(&mut self, is_awaited: impl Fn(&Self, &RunnerName) -> bool) {
        let began = Now::read().mono_ms;
        loop {
            let awaited = self.names().filter(|n| is_awaited(self, n) && self.outage(n).is_none());
            let heard =
                |name: &RunnerName| self.fleet.runner(name).map(|r| r.heartbeat.heard_mono_ms);
            let Some(heard) = awaited.map(|name| heard(name).unwrap_or(0)).max() else { return };
            let deadline = (heard.max(began) + self.timeout_ms()).min(began + MAX_WAIT_MS);
            if !self.advance(deadline).await {
                return;
            }
        }
    }

    /// Loads everything whose id starts with `prefix` from every runner's history.
    pub async fn search(&mut self, prefix: &str) {
        let query = HistoryQuery { about: Some(prefix.into()), ..HistoryQuery::default() };
        let with_history = self.synced().filter(|runner| !runner.is_summarized());
        for name in Vec::from_iter(with_history.map(|runner| runner.name.clone())) {
            self.request(&name, LinkRequest::Find(query.clone()));
        }
        self.await_queries().await;
    }

    /// Fetches the latest telemetry of these robots. One request can name only so many; the others
    /// keep the telemetry that came with their state.
    pub async fn load_telemetry(&mut self, robot_ids: &[String]) {
        let robot_ids = robot_ids.iter().map(String::as_str);
        for (name, robot_ids) in self.fleet.telemetry_holders(robot_ids, Now::read()) {
            self.request(&name, LinkRequest::WatchTelemetry { robot_ids });
        }
        self.await_queries().await;
    }

    /// Explains why this runner has not answered. Returns `None` if it has simply exited and the
    /// user did not name it.
    pub fn why_silent(&self, name: &RunnerName) -> Option<String> {
        match self.fleet.runner(name).and_then(|runner| runner.outage.as_ref()) {
            Some(outage) if outage.kind == OutageKind::Exited && !self.is_explicit => None,
            Some(outage) => Some(format!("{name}: {}", outage.message)),
            None => Some(format!("{name}: no answer within {} seconds", self.timeout_ms() / 1_000)),
        }
    }

    pub fn unreached(&self) -> impl Iterator<Item = String> {
        let is_awaited = |name: &&RunnerName| self.seen(name).is_none() || self.is_querying(name);
        self.names().filter(is_awaited).filter_map(|name| self.why_silent(name))
    }

    pub fn require_all(&self) -> Result<(), Failure> {
        let lines: Vec<_> = self.unreached().map(|line| output::one_line(&line)).collect();
        if lines.is_empty() { Ok(()) } else { Err(Failure::Unreachable(lines.join("\n"))) }
    }

    /// Mentions the unreachable runners without failing, for a command that did not need them.
    pub fn note_unreached(&self) {
        self.unreached().for_each(|line| output::note(&line));
    }

    /// The failure for something that was not found. It counts as unreachable rather than refused
    /// if the thing could be on a runner that did not answer.
    pub fn not_found(&self, message: &str) -> Failure {
        let message = output::one_line(message);
        match self.require_all() {
            Err(causes) => Failure::Unreachable(format!("{message}\n{causes}")),
            _ => self.require_any().err().unwrap_or(Failure::Refused(message)),
        }
    }
}
