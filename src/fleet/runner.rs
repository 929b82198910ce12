//! A runner: its record, and how far that can be trusted.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use indexmap::IndexMap;

use super::{MissionRun, RunnerName, RunnerRecord, StepState, Work, words};
use crate::{
    clock::Now,
    draft::{self, Finding, LintContext, Outputs},
    link::{Heartbeat, Outage, OutageKind, Update},
    protocol::{
        Body, Cursor, Event, Halt, Level, Method, Millis, RunnerState, Telemetry, limits,
        rpc::{Role, Subscribed, Traits},
    },
};

/// A console that trails the stream by less than this is not worth a warning.
const BEHIND_MS: u64 = 1_000;
/// A log does not tell that its writer has died, so its work is only believed to run this long
/// after the last record of it.
const SILENT_AFTER_MS: u64 = 10 * 60_000;

#[derive(Clone, Debug)]
pub struct RunnerView {
    pub name: RunnerName,
    pub address: String,
    pub record: RunnerRecord,
    /// What it said of itself when it last accepted a subscription.
    pub session: Option<Subscribed>,
    /// The newest event folded from its present: a start's `seen`. `None` until the first sync.
    pub cursor: Option<Cursor>,
    /// Why the link is down, while it is.
    pub outage: Option<Outage>,
    pub heartbeat: Heartbeat,
    /// The last answer for the robots that are being looked at.
    pub telemetry: IndexMap<String, Telemetry>,
    /// Messages that were not of the protocol, and events without a `seq`, since its present
    /// was last sent whole.
    pub garbled: u64,
    /// The rest of its present is still to come after an outline.
    lacks_rest: bool,
    /// The id and title of each mission that was running before it restarted, until its present is whole.
    unfinished_before: Vec<(Arc<str>, String)>,
    more_past: bool,
    /// How far back its history has been loaded.
    past_from: Millis,
    /// Connected, but the record is still that of the connection before.
    syncing: bool,
    /// When the record was last known to be current.
    current_mono_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// Nothing is known of it yet. [`RunnerView::outage`] may say why.
    Connecting,
    Live,
    /// Heard, but its events arrive this late.
    Behind {
        by_ms: u64,
    },
    /// Silent or disconnected. Its record is as it was that long ago.
    Stale {
        silent_ms: u64,
    },
    /// Nothing can be stopped through it.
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
            garbled: 0,
            lacks_rest: false,
            unfinished_before: Vec::new(),
            more_past: false,
            past_from: 0,
            syncing: false,
            current_mono_ms: 0,
        }
    }

    /// Returns what the log should say of the link, if anything.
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
                let connected = (Level::Info, format!("connected to {}", self.address));
                let complaint = self.fold(events, true);
                self.lacks_rest = self.session.as_ref().is_some_and(|session| session.outline);
                if let Some(before) = before.filter(|_| has_restarted && !self.follows()) {
                    let unfinished = before.live_work().filter_map(Work::mission);
                    self.unfinished_before =
                        unfinished.map(|it| (it.id.clone(), it.title().into())).collect();
                }
                return self.note_loss().or(complaint).or(Some(connected));
            }
            Update::Rest { events, more } => {
                self.lacks_rest = more;
                let complaint = self.fold(events, true);
                return self.note_loss().or(complaint);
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
            Update::Garbled { cause } => {
                self.garbled += 1;
                return Some((Level::Warning, format!("unreadable message: {cause}")));
            }
            Update::Down(outage) => {
                let text = outage.message.clone();
                self.outage = Some(outage);
                return Some((Level::Warning, text));
            }
            Update::LeftBehind(_) | Update::Command { .. } | Update::Removed => {}
        }
        None
    }

    /// A runner without a journal forgets its work in a restart, and no event says so.
    fn note_loss(&mut self) -> Option<(Level, String)> {
        let before = (!self.lacks_rest).then(|| std::mem::take(&mut self.unfinished_before))?;
        let mut gone = before.iter().filter(|(id, _)| self.record.mission(id).is_none());
        let (id, title) = gone.next()?;
        let others = match gone.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let text = format!("restarted; the end of {title} ({id}){others} was not seen");
        let seq = self.cursor.as_ref()?.seq;
        self.record.alerts.entry(seq).or_insert_with(|| text.clone());
        Some((Level::Alert, text))
    }

    fn fold(&mut self, events: Vec<Event>, present: bool) -> Option<(Level, String)> {
        let mut complaint = None;
        for event in events {
            match &event.body {
                Body::Unreadable { cause, .. } if event.seq == 0 => {
                    self.garbled += 1;
                    complaint = Some((Level::Warning, format!("unreadable event: {cause}")));
                }
                _ => self.record.apply(event, present),
            }
        }
        complaint
    }

    pub fn health(&self, now: Now) -> Health {
        let silent_ms = now.mono_ms.saturating_sub(self.current_mono_ms);
        if self.has_exited() {
            Health::Exited
        } else if self.cursor.is_none() {
            Health::Connecting
        } else if self.outage.is_some() || silent_ms >= limits::STALE_AFTER_MS {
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

    /// It cannot see or stop what its host does.
    pub fn is_unsupervised(&self) -> bool {
        self.state() == RunnerState::NotSupervised && !self.has_exited()
    }

    /// Why it cannot store anything, while it runs and cannot.
    pub fn disk_fault(&self) -> Option<&str> {
        self.record.condition()?.disk_fault.as_deref().filter(|_| !self.has_exited())
    }

    fn state(&self) -> RunnerState {
        self.record.condition().map_or(RunnerState::Ready, |condition| condition.state)
    }

    /// Where runners disagree about a robot or an objective, the higher of these is believed.
    pub(super) fn authority(&self, now: Now) -> u8 {
        match self.health(now) {
            Health::Live | Health::Behind { .. } => 2,
            Health::Stale { .. } | Health::Connecting => 1,
            Health::Exited => 0,
        }
    }

    /// What it calls itself, for people to read; empty until it has answered.
    pub fn kind(&self) -> &str {
        self.session.as_ref().map_or("", |session| &session.runner.kind)
    }

    /// It shows another system's records, and runs nothing itself.
    pub fn follows(&self) -> bool {
        self.traits().follows
    }

    pub fn traits(&self) -> Traits {
        self.session.as_ref().and_then(|session| session.traits).unwrap_or_default()
    }

    /// Its whole present is known, and not only the outline of it.
    pub fn is_loaded(&self) -> bool {
        self.cursor.is_some() && !self.lacks_rest
    }

    /// The halt of its whole fleet, while that stands.
    pub fn fleet_halt(&self) -> Option<&Halt> {
        self.record.condition()?.fleet_halt.as_ref().filter(|_| !self.has_exited())
    }

    /// If it has exited: the robots that were moving then, or were in the middle of a step.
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

    /// Such as `silent for 2d`, if it follows a log and `last_at` is too long ago to say that the
    /// work which was last heard of then still runs.
    pub fn silence_since(&self, last_at: Millis) -> Option<String> {
        let heard_at = self.heartbeat.clock_offset_ms + self.current_mono_ms as Millis;
        let silent_ms = heard_at.saturating_sub(last_at).max(0) as u64;
        (silent_ms >= SILENT_AFTER_MS && self.follows())
            .then(|| format!("silent for {}", words::age(silent_ms)))
    }

    /// Why what it shows may not be all that has happened, such as `2 unreadable`.
    pub fn caveat(&self) -> Option<String> {
        let own = self.record.condition().filter(|_| self.follows() && !self.has_exited());
        let lost = match self.garbled + self.record.unreadable {
            0 => None,
            1 => Some("1 unreadable message".into()),
            count => Some(format!("{count} unreadable messages")),
        };
        let unkept = self.record.has_unkept_robots.then(|| "too many robots to show all".into());
        let caveats = own.and_then(|own| own.detail.clone()).into_iter().chain(lost).chain(unkept);
        caveats.reduce(|own, lost| format!("{own}, {lost}"))
    }

    /// It carries out this command, and this client's role may send it.
    pub fn allows(&self, method: Method) -> bool {
        self.offers(method) && self.session.as_ref().is_some_and(|it| it.role == Role::Control)
    }

    /// It carries that out for those who may ask.
    pub fn offers(&self, method: Method) -> bool {
        self.session.as_ref().is_some_and(|it| it.offers(method))
    }

    /// It can be reached, and may have robots that this client does not know of.
    pub fn has_unknown_robots(&self) -> bool {
        self.outage.is_none() && (self.cursor.is_none() || self.record.has_unkept_robots)
    }

    /// Its present is known, and has no robot's record. It may still run work.
    pub fn lists_no_robot(&self) -> bool {
        self.cursor.is_some() && self.record.robots().next().is_none()
    }

    /// Lints a mission's text against what is known of the runner that would run it.
    pub fn lint(runner: Option<&Self>, text: &str, recorded: Option<&Outputs>) -> Vec<Finding> {
        let robots = || runner.into_iter().flat_map(|runner| runner.record.robots());
        // A runner that takes any robot id has bare records too, of the robots that were halted.
        let lists_them =
            robots().any(|robot| robot.default || robot.name.is_some() || robot.kind.is_some());
        let ids = Vec::from_iter(robots().map(|robot| robot.robot_id.clone()));
        let context = LintContext {
            capabilities: runner.and_then(|runner| runner.record.capabilities()),
            robots: lists_them.then_some(&ids),
            agenticros: runner.is_some_and(|runner| runner.traits().agenticros),
            recorded,
        };
        draft::lint(text, &context)
    }

    /// There is older history to ask for, and room to keep it.
    pub fn has_more_past(&self) -> bool {
        self.more_past && self.record.forgotten_until.is_none()
    }

    /// The time on its clock before which work may be missing. `None` if none is.
    pub fn known_from(&self) -> Option<Millis> {
        self.more_past.then_some(self.past_from).max(self.record.forgotten_until)
    }

    /// What its clock reads now.
    pub fn clock(&self, now: Now) -> Millis {
        self.heartbeat.clock_offset_ms + now.mono_ms as Millis
    }

    /// One of its times on this machine's wall clock.
    pub fn wall_time(&self, at: Millis, now: Now) -> Millis {
        now.wall_ms - (self.clock(now) - at)
    }

    /// The time on its clock up to which its record is known. Bars grow no further.
    pub fn known_until(&self, now: Now) -> Millis {
        match self.health(now) {
            Health::Live => self.clock(now),
            Health::Behind { by_ms } => self.clock(now) - by_ms as Millis,
            _ => self.heartbeat.clock_offset_ms + self.current_mono_ms as Millis,
        }
    }
}
