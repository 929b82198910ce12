//! A client's view of one runner: its record, its connection, and how current the record is.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use indexmap::IndexMap;

use super::{
    MissionRun, RunnerName, RunnerRecord, Stamped, StepState, Work, summary::SummaryState, words,
};
use crate::{
    clock::Now,
    link::{Heartbeat, Outage, OutageKind, Update},
    protocol::{
        Body, Cursor, Event, Halt, Level, Method, Millis, Notice, RunnerState, Telemetry, limits,
        rpc::{Subscribed, Traits},
    },
    site::SILENT_AFTER_MS as SUMMARY_STALE_MS,
};

/// A runner is marked as behind only once its events arrive this late.
const BEHIND_MS: u64 = 1_000;
/// A followed log does not show that its writer has died. So unfinished work in a log counts as
/// running for only this long after the last record.
const SILENT_AFTER_MS: u64 = 10 * 60_000;

#[derive(Clone, Debug)]
pub struct RunnerView {
    pub name: RunnerName,
    pub address: String,
    pub record: RunnerRecord,
    /// The runner's description of itself, from its last answer to `subscribe`.
    pub session: Option<Subscribed>,
    /// The newest event folded so far, sent as a start command's `seen`. `None` until the first sync.
    pub cursor: Option<Cursor>,
    /// Why the link is down, while it is.
    pub outage: Option<Outage>,
    pub heartbeat: Heartbeat,
    /// The newest telemetry of the robots that the client is watching, by robot id.
    pub telemetry: IndexMap<String, Telemetry>,
    /// The operators of the runner's other consoles.
    pub(super) consoles: Vec<String>,
    /// Counts invalid messages and events without a `seq`, since the runner last sent all its state.
    pub garbled: u64,
    /// Only an outline of the runner's present has arrived, and the rest is still loading.
    pub(super) has_only_outline: bool,
    /// The id and title of each mission that was running when the runner restarted. They are
    /// checked against its new state once that has loaded.
    unfinished_before: Vec<(Arc<str>, String)>,
    pub(super) more_past: bool,
    /// The runner's history has been loaded back to this time.
    past_from: Millis,
    /// The link has reconnected, but the record still dates from the previous connection.
    pub(super) syncing: bool,
    /// When the record was last known to be current.
    pub(super) current_mono_ms: u64,
    /// The site that the runner is reached through, if any.
    pub site: Option<RunnerName>,
    /// The site that the runner is on, if it also has a link of its own.
    pub also_on_site: Option<RunnerName>,
    pub(super) summary: Option<SummaryState>,
    /// The runner's last summary could not hold all that needs attention.
    pub outgrows_summary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// The runner has sent no state yet. [`RunnerView::outage`] may say why.
    Connecting,
    Live,
    /// The runner is responding, but its events arrive this late.
    Behind {
        by_ms: u64,
    },
    /// The runner has been silent or disconnected for this long, so its record is that old.
    Stale {
        silent_ms: u64,
    },
    /// The runner has exited, so nothing can be stopped through it.
    Exited,
}

impl RunnerView {
    pub(super) fn new(name: RunnerName) -> Self {
        Self {
            name,
            address: String::new(),
            record: RunnerRecord::default(),
            session: None,
            cursor: None,
            outage: None,
            heartbeat: Heartbeat::default(),
            telemetry: IndexMap::new(),
            consoles: Vec::new(),
            garbled: 0,
            has_only_outline: false,
            unfinished_before: Vec::new(),
            more_past: false,
            past_from: 0,
            syncing: false,
            current_mono_ms: 0,
            site: None,
            also_on_site: None,
            summary: None,
            outgrows_summary: false,
        }
    }

    /// Folds in an update. Returns a line for the log if the connection changed or had a problem.
    pub(super) fn apply(&mut self, update: Update, now: Now) -> Option<(Level, String)> {
        match update {
            Update::Added { address } => self.address = address,
            Update::Connected(session) => {
                self.heartbeat.clock_offset_ms = session.now - now.mono_ms as Millis;
                self.garbled = if session.reset { 0 } else { self.garbled };
                self.session = Some(session);
                self.syncing = true;
            }
            Update::Synced { reset, events, cursor } => {
                let has_restarted = self.cursor.as_ref().is_some_and(|c| c.stream != cursor.stream);
                let before = reset.then(|| std::mem::take(&mut self.record));
                if reset {
                    (self.more_past, self.past_from) = (true, self.clock(now));
                }
                (self.cursor, self.outage, self.syncing) = (Some(cursor), None, false);
                self.current_mono_ms = now.mono_ms;
                let was_summarized = self.summary.take().is_some();
                let connected = (Level::Info, format!("connected to {}", self.address));
                let warning = self.fold(events, true);
                self.has_only_outline =
                    self.session.as_ref().is_some_and(|session| session.outline);
                if let Some(before) = before.filter(|_| has_restarted && !self.follows()) {
                    let unfinished = before.live_work().filter_map(Work::mission);
                    self.unfinished_before =
                        unfinished.map(|it| (it.id.clone(), it.title().into())).collect();
                }
                return self
                    .report_lost_missions()
                    .or(warning)
                    .or(Some(connected).filter(|_| !was_summarized));
            }
            Update::Summary(summary) => self.apply_summary(*summary, now),
            Update::AlsoOnSite(site) => (self.site, self.also_on_site) = (None, Some(site)),
            Update::Confirmed(heartbeat) => self.confirm(heartbeat),
            Update::Rest { events, more } => {
                self.has_only_outline = more;
                let warning = self.fold(events, true);
                return self.report_lost_missions().or(warning);
            }
            Update::LeftBehind(events) if self.cursor.is_none() => {
                self.heartbeat.clock_offset_ms = now.wall_ms - now.mono_ms as Millis;
                self.outage.get_or_insert_with(crate::link::not_running);
                return self.fold(events, true);
            }
            Update::Live(events) => {
                self.current_mono_ms = now.mono_ms;
                if let (Some(cursor), Some(seq)) =
                    (&mut self.cursor, events.iter().map(|event| event.seq).max())
                {
                    cursor.seq = cursor.seq.max(seq);
                }
                return self.fold(events, true);
            }
            Update::Past { events, more } => {
                self.more_past = more;
                self.past_from = events.iter().map(|e| e.at).fold(self.past_from, Millis::min);
                return self.fold(events, false);
            }
            Update::Found { events, .. } => return self.fold(events, false),
            Update::Heartbeat(heartbeat) => {
                self.heartbeat = heartbeat;
                if !self.syncing {
                    self.current_mono_ms = self.current_mono_ms.max(heartbeat.heard_mono_ms);
                }
            }
            Update::Telemetry(page) => self.telemetry = page.robots,
            Update::Consoles(names) => self.consoles = names,
            Update::Garbled { cause } => {
                self.garbled += 1;
                return Some((Level::Warning, format!("unreadable message: {cause}")));
            }
            Update::Down(outage) => {
                let text = outage.message.clone();
                self.outage = Some(outage);
                return Some((Level::Warning, text));
            }
            Update::LeftBehind(_)
            | Update::Command { .. }
            | Update::Picture { .. }
            | Update::SiteHalts(_)
            | Update::SiteReleased { .. }
            | Update::Removed => {}
        }
        None
    }

    /// Raises an alert for missions that vanished in a restart, as they do if a runner has no journal.
    fn report_lost_missions(&mut self) -> Option<(Level, String)> {
        let before =
            (!self.has_only_outline).then(|| std::mem::take(&mut self.unfinished_before))?;
        let mut gone = before.iter().filter(|(id, _)| self.record.mission(id).is_none());
        let (id, title) = gone.next()?;
        let others = match gone.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let text = format!("restarted; the end of {title} ({id}){others} was not seen");
        let seq = self.cursor.as_ref()?.seq;
        let (at, value) = (self.last_heard_at(), Notice::new(Level::Alert, text.clone()));
        self.record.alerts.entry(seq).or_insert(Stamped { seq, at, value });
        Some((Level::Alert, text))
    }

    fn fold(&mut self, events: Vec<Event>, present: bool) -> Option<(Level, String)> {
        let mut warning = None;
        for event in events {
            match &event.body {
                Body::Unreadable { cause, .. } if event.seq == 0 => {
                    self.garbled += 1;
                    warning = Some((Level::Warning, format!("unreadable event: {cause}")));
                }
                _ => self.record.apply(event, present),
            }
        }
        warning
    }

    pub fn health(&self, now: Now) -> Health {
        let silent_ms = now.mono_ms.saturating_sub(self.current_mono_ms);
        let stale_after_ms =
            if self.is_summarized() { SUMMARY_STALE_MS } else { limits::STALE_AFTER_MS };
        if self.has_exited() {
            Health::Exited
        } else if self.cursor.is_none() {
            Health::Connecting
        } else if self.is_unconfirmed() {
            Health::Stale {
                silent_ms: self.clock(now).saturating_sub(self.last_heard_at()).max(0) as u64,
            }
        } else if self.outage.is_some() || silent_ms >= stale_after_ms {
            Health::Stale { silent_ms }
        } else if self.heartbeat.behind_ms >= BEHIND_MS {
            Health::Behind { by_ms: self.heartbeat.behind_ms }
        } else {
            Health::Live
        }
    }

    pub fn is_heard(&self, now: Now) -> bool {
        matches!(self.health(now), Health::Live | Health::Behind { .. })
    }

    pub fn has_exited(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.kind == OutageKind::Exited)
            || self.state() == RunnerState::Exited
    }

    /// True if the runner cannot see or stop the work of the server that it is attached to.
    pub fn is_unsupervised(&self) -> bool {
        self.state() == RunnerState::NotSupervised && !self.has_exited()
    }

    /// Says why the runner cannot write to its disk, if it is running and cannot.
    pub fn disk_fault(&self) -> Option<&str> {
        self.record.condition()?.disk_fault.as_deref().filter(|_| !self.has_exited())
    }

    /// Such as `is not on the site yard: …`, if the runner is running and should be on one.
    pub fn site_fault(&self) -> Option<&str> {
        self.record.condition()?.site_fault.as_deref().filter(|_| !self.has_exited())
    }

    fn state(&self) -> RunnerState {
        self.record.condition().map_or(RunnerState::Ready, |condition| condition.state)
    }

    /// When runners disagree about a robot or an objective, the higher rank is believed.
    pub(super) fn trust_rank(&self, now: Now) -> u8 {
        match self.health(now) {
            Health::Live | Health::Behind { .. } => 2,
            Health::Stale { .. } | Health::Connecting => 1,
            Health::Exited => 0,
        }
    }

    /// The runner's kind, such as `sim`, for display only. It is empty until the runner answers.
    pub fn kind(&self) -> &str {
        self.session.as_ref().map_or("", |session| &session.runner.kind)
    }

    /// True if the runner only shows another system's log, and runs nothing itself.
    pub fn follows(&self) -> bool {
        self.traits().follows
    }

    /// False if the runner has exited, or only shows another system's log.
    pub fn can_run_work(&self) -> bool {
        !self.has_exited() && !self.follows()
    }

    pub fn traits(&self) -> Traits {
        self.session.as_ref().and_then(|session| session.traits).unwrap_or_default()
    }

    /// True once all of the runner's present has arrived, and not only an outline of it.
    pub fn is_loaded(&self) -> bool {
        self.cursor.is_some() && !self.has_only_outline && !self.is_unconfirmed()
    }

    /// Returns the halt of the runner's whole fleet, if one is in force.
    pub fn fleet_halt(&self) -> Option<&Halt> {
        self.record.condition()?.fleet_halt.as_ref().filter(|_| !self.has_exited())
    }

    /// If the runner has exited, lists the robots that were moving or in the middle of a step then.
    pub fn left_in_motion(&self) -> BTreeSet<Cow<'_, str>> {
        if !self.has_exited() || self.follows() {
            return BTreeSet::new();
        }
        let moving = self.record.robots().filter(|robot| robot.may_be_moving());
        let steps = self.record.live_work().filter_map(Work::mission).map(MissionRun::current_step);
        let working =
            steps.filter(|step| step.state() == StepState::Running).map(|step| step.robot_words());
        moving.map(|robot| Cow::from(&*robot.robot_id)).chain(working).collect()
    }

    /// Says `silent for 2d`, for example, if the runner follows a log and `last_at` is so long ago
    /// that work last seen then can no longer be assumed to be running.
    pub fn silence_since(&self, last_at: Millis) -> Option<String> {
        let silent_ms = self.last_heard_at().saturating_sub(last_at).max(0) as u64;
        (silent_ms >= SILENT_AFTER_MS && self.follows())
            .then(|| format!("silent for {}", words::age(silent_ms)))
    }

    /// Says why the record may be incomplete, such as `2 unreadable messages`.
    pub fn caveat(&self) -> Option<String> {
        let own = self.record.condition().filter(|_| self.follows() && !self.has_exited());
        let lost = match self.garbled + self.record.unreadable {
            0 => None,
            1 => Some("1 unreadable message".into()),
            count => Some(format!("{count} unreadable messages")),
        };
        let unkept = self.record.has_unkept_robots.then(|| "too many robots to show all".into());
        let summary =
            self.summary.map(|summary| match (summary.is_confirmed, self.outgrows_summary) {
                (false, _) => "only a stored summary, unconfirmed".into(),
                (true, true) => "only part of a summary".into(),
                (true, false) => "only a summary".into(),
            });
        let caveats = own
            .and_then(|own| own.detail.clone())
            .into_iter()
            .chain(lost)
            .chain(unkept)
            .chain(summary);
        caveats.reduce(|own, lost| format!("{own}, {lost}"))
    }

    /// True if the runner offers this command, and this client's role may send it.
    pub fn allows(&self, method: Method) -> bool {
        self.offers(method) && self.session.as_ref().is_some_and(|it| it.role.allows(method))
    }

    /// True if the runner offers this command, whether or not this client may send it.
    pub fn offers(&self, method: Method) -> bool {
        self.session.as_ref().is_some_and(|it| it.offers(method))
    }

    /// True if the runner is reachable and may have robots that this client does not know of.
    pub fn has_unknown_robots(&self) -> bool {
        self.outage.is_none()
            && (self.cursor.is_none() || self.record.has_unkept_robots || self.is_partly_known())
    }

    /// True if the runner's state has arrived and lists no robot. It may still run work.
    pub fn lists_no_robot(&self) -> bool {
        self.cursor.is_some() && self.record.robots().next().is_none()
    }

    /// True if the runner has history that this client has never been sent.
    pub fn has_older_history(&self) -> bool {
        self.more_past
    }

    /// True if there is older history to ask for, and room to keep it.
    pub fn has_more_past(&self) -> bool {
        self.more_past && self.record.forgotten_until.is_none()
    }

    /// Returns the time on the runner's clock before which work may be missing, if any may be.
    pub fn known_from(&self) -> Option<Millis> {
        let summarized_at = self.summary.map(|summary| summary.made_at);
        self.more_past.then_some(self.past_from).max(self.record.forgotten_until).max(summarized_at)
    }

    /// Returns the current time on the runner's clock.
    pub fn clock(&self, now: Now) -> Millis {
        self.heartbeat.clock_offset_ms + now.mono_ms as Millis
    }

    /// Converts a time on the runner's clock to this machine's wall clock.
    pub fn wall_time(&self, at: Millis, now: Now) -> Millis {
        now.wall_ms - (self.clock(now) - at)
    }

    /// Returns the time on the runner's clock up to which its record is current. Timelines end there.
    pub fn known_until(&self, now: Now) -> Millis {
        match self.health(now) {
            Health::Live => self.clock(now),
            Health::Behind { by_ms } => self.clock(now) - by_ms as Millis,
            _ => self.last_heard_at(),
        }
    }

    fn last_heard_at(&self) -> Millis {
        match self.summary {
            Some(SummaryState { made_at, is_confirmed: false }) => made_at,
            _ => self.heartbeat.clock_offset_ms + self.current_mono_ms as Millis,
        }
    }
}
