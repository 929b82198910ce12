//! Time travel: the views are given the fleet of a playhead, while the live one carries on aside.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp, civil};

use super::{
    alerts::Alerts,
    app::App,
    derived::Derived,
    keymap::{Travel, View},
    list::{LogKey, MissionKey, Row},
    reading::SessionKey,
    targets::telling_step,
    views::log_row,
};
use crate::{
    clock::Now,
    fleet::{Fleet, RunnerView, Subject},
    link::{RunnerName, Update},
    protocol::{Body, Level, Method, Millis, Target, TargetKind},
    replay::{Direction, EventStore, IndexKey, LiveRunner, Playhead, Seeker},
};

/// Milliseconds of the tape in each second of play.
const SPEEDS: [Millis; 9] = [250, 500, 1_000, 2_000, 4_000, 10_000, 30_000, 120_000, 600_000];
const REAL_SPEED: usize = 2;
/// Play skips a silence that would take longer than this.
const MAX_WAIT_S: Millis = 30;
const SCRUB_CELLS: Millis = 10;
/// A live runner's history is loaded to this long before the playhead.
const LEAD_IN_MS: Millis = 600_000;
const DAY_AND_TIME: &str = "%F %T";

pub struct Past {
    pub playhead: Playhead,
    /// Empty when the tape is a file.
    pub live: Fleet,
    pub live_alerts: Alerts,
    seeker: Seeker,
    speed: usize,
    /// While it plays: when the playhead last moved, on the real monotonic clock.
    played_ms: Option<u64>,
    /// A time that was asked for, from before what has been loaded.
    sought: Option<Millis>,
}

impl Past {
    pub fn is_playing(&self) -> bool {
        self.played_ms.is_some()
    }

    /// Such as 0.5 or 4.
    pub fn speed(&self) -> f64 {
        SPEEDS[self.speed] as f64 / 1_000.0
    }
}

/// In the past a runner allows nothing but a halt.
fn live_runner(runner: Option<&RunnerView>, now: Now) -> LiveRunner {
    let Some(runner) = runner else { return LiveRunner::default() };
    let mut session = runner.session.clone().unwrap_or_default();
    session.methods.retain(|method| method == Method::HaltRobot.name());
    LiveRunner {
        session,
        known_until: Some(runner.wall_time(runner.known_until(now), now)),
        outage: runner.outage.clone(),
        known_from: runner.known_from(),
    }
}

impl App {
    pub fn live_fleet(&self) -> &Fleet {
        self.past.as_ref().map_or(&self.fleet, |past| &past.live)
    }

    pub fn live_fleet_mut(&mut self) -> &mut Fleet {
        self.past.as_mut().map_or(&mut self.fleet, |past| &mut past.live)
    }

    /// Puts a live runner's events on the tape.
    pub fn record(&mut self, name: &RunnerName, update: &Update) {
        let (Update::Synced { events, .. }
        | Update::Rest { events, .. }
        | Update::Live(events)
        | Update::Past { events, .. }
        | Update::Found { events, .. }) = update
        else {
            return;
        };
        let now = self.real_now;
        if let Update::Synced { reset: true, cursor, .. } = update {
            self.event_store.rejoin(name, cursor.seq, now.wall_ms);
        }
        let ahead_ms = self.live_fleet().runner(name).map_or(0, |r| r.clock(now) - now.wall_ms);
        events.iter().for_each(|event| self.event_store.add(name, event, ahead_ms));
    }

    pub fn open_file(&mut self, event_store: EventStore, warnings: &[String]) {
        self.event_store = event_store;
        self.go_to(Playhead::at(Millis::MAX));
        let trimmed =
            self.event_store.is_trimmed().then_some("its oldest events did not fit in memory");
        let warnings = Vec::from_iter(trimmed.into_iter().chain(warnings.iter().map(|w| &**w)));
        if !warnings.is_empty() {
            self.say(Level::Warning, warnings.join("; "));
        }
    }

    /// The times that the playhead can take.
    pub fn event_store_span(&self) -> Range<Millis> {
        let present = (!self.event_store.is_file()).then_some(self.real_now.wall_ms);
        let end = self.event_store.last().map(|last| last.time).max(present).unwrap_or_default();
        self.event_store.first().map_or(end, |first| first.time)..end
    }

    /// The live runners with history from before the playhead that is not loaded.
    pub fn partly_known(&self) -> impl Iterator<Item = &RunnerView> {
        self.past.iter().flat_map(|past| {
            past.live.runners().filter(|runner| {
                runner.known_from().is_some()
                    && past.playhead.time < self.event_store.joined(&runner.name)
            })
        })
    }

    /// Leaves the present if need be, and stops any play.
    pub fn go_to(&mut self, playhead: Playhead) {
        let past = self.past.get_or_insert_with(|| Past {
            playhead: playhead.clone(),
            live: std::mem::take(&mut self.fleet),
            live_alerts: std::mem::take(&mut self.alerts),
            seeker: Seeker::default(),
            speed: REAL_SPEED,
            played_ms: None,
            sought: None,
        });
        (past.playhead, past.played_ms, past.sought) = (playhead, None, None);
        self.timeline.snap_back();
        self.project();
        self.derived = Derived::default();
        self.rebuild_rows();
    }

    /// In a file, its end is as near as one gets.
    pub fn return_to_now(&mut self) {
        self.timeline.snap_back();
        if self.event_store.is_file() {
            self.go_to(Playhead::at(Millis::MAX));
        } else if let Some(past) = self.past.take() {
            (self.fleet, self.alerts) = (past.live, past.live_alerts);
            (self.now, self.derived) = (self.real_now, Derived::default());
            self.rebuild_rows();
        }
    }

    fn project(&mut self) {
        let (end, now) = (Playhead::at(self.event_store_span().end), self.real_now);
        let Some(Past { playhead, live, seeker, .. }) = &mut self.past else { return };
        let within = playhead.clone().min(end);
        *playhead = self.event_store.first().into_iter().fold(within, Ord::max);
        let live_runner = |name: &str| live_runner(live.runner(name), now);
        let (shown, is_afresh) =
            seeker.seek(&self.event_store, playhead, &mut self.fleet, live_runner);
        self.now = shown;
        if is_afresh {
            self.derived = Derived::default();
        }
    }

    /// Folds one more page from the tape. False if the screen is live, or the tape has no more.
    pub fn load_from_event_store(&mut self, runner: &RunnerName) -> bool {
        self.past.as_mut().is_some_and(|past| {
            let live_runner = live_runner(past.live.runner(runner), self.real_now);
            past.seeker.load_past(&self.event_store, runner, &mut self.fleet, &live_runner)
        })
    }

    /// Moves a playing playhead on, and keeps a still one up with history as it loads.
    pub fn play(&mut self) {
        let (end, now) = (self.event_store_span().end, self.real_now);
        let Some(past) = &mut self.past else { return };
        if let Some(played_ms) = past.played_ms.take() {
            let speed = SPEEDS[past.speed];
            let passed_ms = now.mono_ms.saturating_sub(played_ms) as Millis * speed / 1_000;
            let mut time = past.playhead.time + passed_ms;
            let next = self.event_store.next_event(&past.playhead, Direction::Forward);
            if let Some(next) = next.filter(|next| next.time - time > MAX_WAIT_S * speed) {
                time = next.time - speed;
            }
            past.playhead = Playhead::at(time);
            // A live tape grows as fast as it plays, so only a faster playhead reaches its end.
            let is_over = if self.event_store.is_file() { time >= end } else { time > end };
            past.played_ms = (!is_over).then_some(now.mono_ms);
            if is_over && !self.event_store.is_file() {
                self.return_to_now();
                return self.say(Level::Info, "caught up: this is live");
            }
        }
        self.seek_on();
        self.project();
        self.recall();
        let wanted = self.partly_known().filter(|runner| {
            let from = runner.known_from().map(|from| runner.wall_time(from, now));
            from > Some(self.now.wall_ms - LEAD_IN_MS)
        });
        for runner in Vec::from_iter(wanted.map(|runner| runner.name.clone())) {
            self.load_more(runner);
        }
    }

    /// Follows history back as it loads, to the time that was asked for or to where it begins.
    fn seek_on(&mut self) {
        let first = self.event_store_span().start;
        let Some(past) = &mut self.past else { return };
        let Some(sought) = past.sought.take() else { return };
        past.playhead = Playhead::at(sought);
        let is_loading = past.live.runners().any(RunnerView::has_more_past);
        if sought < first && is_loading && !self.event_store.is_trimmed() {
            past.sought = Some(sought);
        } else if sought < first {
            self.say(
                Level::Warning,
                format!("nothing is known before {}", self.time(first, DAY_AND_TIME)),
            );
        }
    }

    fn go_to_time(&mut self, text: &str) {
        let Some(time) = self.read_time(text) else {
            let advice =
                "give a time such as 14:02:11 or 2026-09-21 14:02, or a step such as -5m or +90s";
            return self.say(Level::Warning, advice);
        };
        self.go_to(Playhead::at(time));
        let span = self.event_store_span();
        if time > span.end {
            self.say(
                Level::Warning,
                format!("nothing is known after {}", self.time(span.end, DAY_AND_TIME)),
            );
        } else if let Some(past) = self.past.as_mut().filter(|_| time < span.start) {
            past.sought = Some(time);
        }
    }

    /// Folds the mission that the operator has open, if it ended too long before the playhead.
    fn recall(&mut self) {
        let open = self.overlays.last().and_then(|overlay| overlay.wanted());
        let open = open.or(self.inspection.as_ref().map(|open| &open.mission));
        let Some(key) = open.filter(|key| self.mission(key).is_none()) else { return };
        let shown_seq = self.fleet.runner(&key.runner).and_then(|r| Some(r.cursor.as_ref()?.seq));
        let mut events =
            self.event_store.excerpt(&key.runner, &[IndexKey::Mission(key.id.to_string())], &[]);
        events.retain(|event| Some(event.seq) <= shown_seq);
        if !events.is_empty() {
            self.fleet.apply(&key.runner, Update::Found { events, more: false }, self.now);
        }
    }

    fn playhead(&self) -> Playhead {
        let present = || Playhead::at(self.event_store_span().end);
        self.past.as_ref().map_or_else(present, |past| past.playhead.clone())
    }

    pub fn scrub(&mut self, direction: Millis) {
        let by = direction * SCRUB_CELLS * self.timeline.cell_ms();
        self.go_to(Playhead::at(self.playhead().time + by));
    }

    pub fn travel(&mut self, travel: Travel, argument: Option<&str>) {
        let from = self.playhead();
        let none = |what: &str, direction| {
            let side = if direction == Direction::Back { "earlier" } else { "later" };
            format!("there is no {side} {what}")
        };
        let to = match travel {
            _ if self.event_store.last().is_none() => Err("nothing has happened yet".into()),
            Travel::Freeze if self.past.as_ref().is_none_or(Past::is_playing) => Ok(from),
            Travel::Freeze => return self.play_at(0),
            Travel::Slower | Travel::Faster if self.past.is_none() => Ok(from),
            Travel::Slower => return self.play_at(-1),
            Travel::Faster => return self.play_at(1),
            Travel::Event(way) => self.event_store.next_event(&from, way).ok_or(none("event", way)),
            Travel::Failure(way) => {
                self.event_store.next_failure(&from, way).ok_or(none("failure", way))
            }
            Travel::End(Direction::Back) => Ok(Playhead::at(Millis::MIN)),
            Travel::End(Direction::Forward) => Ok(self.event_store.last().unwrap_or(from)),
            Travel::GoTo => return self.go_to_time(argument.unwrap_or_default()),
        };
        match to {
            Ok(playhead) => self.go_to(playhead),
            Err(why) => return self.say(Level::Warning, why),
        }
        if matches!(travel, Travel::Failure(_)) {
            self.select_what_failed();
        }
    }

    /// From the start, if a file is at its end.
    fn play_at(&mut self, faster: isize) {
        if self.event_store.is_file() && self.playhead().time >= self.event_store_span().end {
            self.go_to(Playhead::at(Millis::MIN));
        }
        if let Some(past) = &mut self.past {
            past.speed = past.speed.saturating_add_signed(faster).min(SPEEDS.len() - 1);
            past.played_ms.get_or_insert(self.real_now.mono_ms);
            past.sought = None;
        }
    }

    /// A time of day is the one nearest to the tape, and then to the playhead.
    fn read_time(&self, text: &str) -> Option<Millis> {
        let shown = Timestamp::from_millisecond(self.now.wall_ms).ok()?;
        let from = self.playhead().time;
        let on_event_store = |wanted: Timestamp| from + wanted.as_millisecond() - self.now.wall_ms;
        if text.starts_with(['-', '+']) {
            return shown
                .checked_add(text.parse::<SignedDuration>().ok()?)
                .ok()
                .map(on_event_store);
        }
        let placed = |local| self.zone.to_timestamp(local).ok().map(on_event_store);
        let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.into() };
        if let Ok(local) = padded.parse::<civil::DateTime>() {
            return placed(local);
        }
        let (time, today) = (padded.parse().ok()?, self.zone.to_datetime(shown).date());
        let days = [today.yesterday().ok(), Some(today), today.tomorrow().ok()];
        let times = days.into_iter().flatten().filter_map(|day| placed(day.to_datetime(time)));
        let span = self.event_store_span();
        times.min_by_key(|&time| {
            (time.abs_diff(time.clamp(span.start, span.end)), time.abs_diff(from))
        })
    }

    /// Shows the fleet as it was at a line of the log, with what the line tells of selected.
    pub fn go_to_line(&mut self, key: &LogKey) {
        let (time, subject) = match key {
            LogKey::Event(runner, seq) => {
                (self.event_store.time_of(runner, *seq), self.subject_of(runner, *seq))
            }
            _ => (log_row(self, key).map(|row| row.wall_ms), None),
        };
        let Some(time) = time.filter(|time| *time >= self.event_store_span().start) else {
            return self.say(Level::Warning, "that is before the oldest event that is loaded");
        };
        self.go_to(Playhead::at(time));
        match subject {
            Some(subject) => self.jump(subject),
            None => self.show(View::Fleet),
        }
    }

    fn subject_of(&self, runner: &RunnerName, seq: u64) -> Option<Subject> {
        let Target { kind, id } = self.fleet.runner(runner)?.record.log_entry(seq)?.about()?;
        match kind {
            TargetKind::Robot => Some(Subject::Robot(id)),
            TargetKind::Mission => Some(Subject::Mission(runner.clone(), id.into())),
            TargetKind::Objective => Some(Subject::Objective(id)),
            TargetKind::Other => None,
        }
    }

    fn select_what_failed(&mut self) {
        let playhead = self.playhead();
        let Some((runner, event)) = self.event_store.event_at(&playhead) else { return };
        let key =
            event.body.work_id().map(|id| MissionKey { runner: runner.clone(), id: id.into() });
        let robot = match &event.body {
            Body::StopSent(stop) => Some(stop.robot_id.clone()),
            Body::Agent(agent) => agent.robot_id.clone(),
            _ => key
                .as_ref()
                .and_then(|key| self.mission(key))
                .map(|(_, mission)| telling_step(mission).robot().into()),
        };
        if let Body::Agent(agent) = &event.body
            && (self.view == View::Agents || robot.is_none())
        {
            let session =
                SessionKey { runner: runner.clone(), id: agent.session_id.as_str().into() };
            let told =
                self.talk(&session).and_then(|talk| talk.session.conversation().last_changed_seq());
            self.reveal(View::Agents, Row::Session(session));
            return told.into_iter().for_each(|seq| self.read(seq));
        }
        match (self.view, key, robot) {
            (View::Fleet, _, Some(robot)) | (_, None, Some(robot)) => {
                self.reveal(View::Fleet, Row::Robot(robot));
            }
            (_, Some(key), _) => self.reveal(View::Missions, Row::Mission(key)),
            _ => {}
        }
    }
}
