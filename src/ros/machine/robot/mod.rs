//! The robot link's state for one robot: its connection, sensors, actions and current stop.

mod status;
mod subscriptions;

use std::collections::BTreeSet;

use self::subscriptions::Subscriptions;
use super::{
    RobotLinkOutput,
    actions::{ActionOrigin, Actions, GoalChange},
    connection::{ConnectionMonitor, Timeouts},
    motion::{Certainty, TrackedMotion, TrackedMotions},
    sensors::Sensors,
    stopping::{FIRST_BURSTS_EVERY_MS, IN_FLIGHT_MS, StopContext, Stopping},
};
use crate::{
    clock::Now,
    control::{
        goals::{GoalStage, ObservedGoal},
        robot_link::{AdmittedStep, RobotLinkEvent, RobotLinkStatus},
        source::StopScope,
    },
    protocol::{Level, Notice, StopSent, StopState, json::shorten_text, limits},
    ros::{
        Endpoint, MotionKind, SourceMotion,
        driver::{DriverCommand, DriverEvent, RosMessage},
        names::RobotNames,
    },
};

/// If odometry was arriving and then stops for this long, the connection is replaced.
const ODOMETRY_SILENCE_MS: u64 = 5_000;
const READ_ERROR_MS: u64 = 60_000;
/// The id of motion that the link tracks by itself, without a report from the source.
const OWN_ID: u64 = u64::MAX;

pub struct LinkedRobot {
    id: String,
    pub endpoint: Endpoint,
    pub names: RobotNames,
    timeouts: Timeouts,
    connection: ConnectionMonitor,
    subscriptions: Subscriptions,
    sensors: Sensors,
    actions: Actions,
    pub motions: TrackedMotions,
    stopping: Option<Stopping>,
    /// How many connections were replaced during this stop because a cancel went unanswered.
    stuck_connections: u32,
    /// Whether the actions were listed (true) or guessed (false). `None` until one has happened.
    is_listed: Option<bool>,
    /// Listed actions that may be another robot's. This robot has no namespace to tell them apart.
    ambiguous_actions: BTreeSet<String>,
    /// Actions that the user named, but that the robot does not list.
    missing_actions: Vec<String>,
    /// Why a recent message could not be read, and when that happened.
    read_error: Option<(String, u64)>,
    shown: RobotLinkStatus,
    next_still_ms: u64,
    is_busy: bool,
    now_ms: u64,
    commands: Vec<DriverCommand>,
    reports: Vec<RobotLinkEvent>,
}

impl LinkedRobot {
    pub fn new(id: String, endpoint: Endpoint, names: RobotNames) -> Self {
        let timeouts = Timeouts::of(&endpoint);
        let mut robot = Self {
            id,
            endpoint,
            names,
            timeouts,
            connection: ConnectionMonitor::new(timeouts),
            subscriptions: Subscriptions::default(),
            sensors: Sensors::default(),
            actions: Actions::default(),
            motions: TrackedMotions::default(),
            stopping: None,
            stuck_connections: 0,
            is_listed: None,
            ambiguous_actions: BTreeSet::new(),
            missing_actions: Vec::new(),
            read_error: None,
            shown: RobotLinkStatus::default(),
            next_still_ms: 0,
            is_busy: false,
            now_ms: 0,
            commands: Vec::new(),
            reports: Vec::new(),
        };
        for name in robot.names.actions.clone() {
            robot.add_action(&name, ActionOrigin::Known);
        }
        robot
    }

    /// Applies a changed configuration. A stop that is in progress continues.
    pub fn moved_to(self, endpoint: Endpoint, names: RobotNames) -> Self {
        if (&endpoint, &names) == (&self.endpoint, &self.names) {
            return self;
        }
        let Self { id, motions, stopping, .. } = self;
        let mut robot = Self { motions, stopping, ..Self::new(id, endpoint, names) };
        robot.motions.actions().iter().for_each(|action| robot.watch(action));
        robot
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    fn active_stop(&self) -> Option<&Stopping> {
        self.stopping.as_ref().filter(|stopping| !stopping.is_finished)
    }

    pub fn deadline_ms(&self) -> u64 {
        let stop = self.active_stop();
        let burst = stop.filter(|_| self.connection.is_open()).map(|stop| stop.next_burst_ms);
        let (expiry, report) = (self.sensors.expiry_ms(), self.sensors.report_due_ms());
        let times = [burst, stop.map(Stopping::overdue_ms), expiry, report];
        let ahead = times.into_iter().flatten().filter(|ms| *ms > self.now_ms);
        ahead.fold(self.connection.deadline_ms(stop.is_some()), u64::min)
    }

    fn add_action(&mut self, name: &str, origin: ActionOrigin) {
        if !self.names.left_alone.iter().any(|it| it == name) {
            self.actions.add(name, origin);
        }
    }

    /// Starts to track an action to which the source has sent a goal.
    fn watch(&mut self, action: &str) {
        let origin =
            if self.names.owns(action) { ActionOrigin::Known } else { ActionOrigin::Foreign };
        self.add_action(action, origin);
    }

    pub fn began(&mut self, motion: SourceMotion, now: Now) {
        if let MotionKind::Goal { action } = &motion.kind {
            if self.names.left_alone.contains(action) {
                return;
            }
            self.watch(action);
        }
        self.motions.begin(motion, &self.actions, now.mono_ms);
    }

    /// Notes newly admitted work. `step` is given only if the source does not report what it sends.
    pub fn work_started(&mut self, step: Option<AdmittedStep>, now: Now) {
        self.stopping.iter_mut().for_each(Stopping::supersede);
        if let Some(AdmittedStep { mission_id, must_finish }) = step {
            let (kind, mission_id) = (MotionKind::Inferred, Some(mission_id));
            let motion =
                SourceMotion { id: OWN_ID, kind, mission_id, by_operator: true, must_finish };
            self.motions.add(motion, None, now.mono_ms);
        }
    }

    pub fn attempt_ended(&mut self, mission_id: &str, is_retried: bool, now: Now) {
        self.motions.attempt_ended(mission_id);
        let scope = StopScope::Missions(vec![mission_id.into()]);
        let is_left = |entry: &TrackedMotion| {
            is_retried && entry.action().is_some() && entry.is_covered_by(&scope)
        };
        if !self.motions.stop(is_left, now.mono_ms).is_empty() {
            self.begin_stop(false, now);
        }
    }

    pub fn release(&mut self) {
        self.stopping.iter_mut().for_each(Stopping::supersede);
    }

    pub fn stop(&mut self, scope: &StopScope, now: Now) {
        if let StopScope::Missions(mission_ids) = scope {
            self.adopt_goals(mission_ids, now.mono_ms);
        }
        let covered = self.motions.stop(|entry| entry.is_covered_by(scope), now.mono_ms);
        let is_halt = *scope == StopScope::Halt;
        if covered.is_empty() && !is_halt {
            return;
        }
        let zeroes_all = is_halt || covered.contains(&MotionKind::Inferred);
        let usual = self.names.velocity.clone().into_iter().filter(|_| zeroes_all);
        let usual = usual.map(|topic| (topic, RosMessage::Zero { is_stamped: None }));
        let published = covered.into_iter().filter_map(|kind| match kind {
            MotionKind::Published { topic, ending } => Some((topic, ending)),
            _ => None,
        });
        self.begin_stop(is_halt, now).publishes.extend(published.chain(usual));
        if is_halt {
            self.guess_actions();
            self.subscriptions.list_at_ms = now.mono_ms + FIRST_BURSTS_EVERY_MS;
        }
    }

    /// Tracks the goals that consoles show as these missions, so that a cancel can target them.
    fn adopt_goals(&mut self, mission_ids: &[String], now: u64) {
        for (action, known) in self.actions.busy() {
            let meant = known.goals.iter().filter(|goal| mission_ids.contains(&goal.mission_id));
            for goal in meant.filter(|goal| !self.motions.is_matched(goal.id)).collect::<Vec<_>>() {
                let (kind, mission_id) =
                    (MotionKind::Goal { action: action.clone() }, Some(goal.mission_id.clone()));
                let motion = SourceMotion {
                    id: OWN_ID,
                    kind,
                    mission_id,
                    by_operator: true,
                    must_finish: false,
                };
                let matched = (action.clone(), goal.id, Certainty::Certain);
                self.motions.add(motion, Some(matched), now);
            }
        }
    }

    fn begin_stop(&mut self, is_halt: bool, now: Now) -> &mut Stopping {
        tracing::info!(robot = self.id, is_halt, "stop begun");
        (self.stuck_connections, self.next_still_ms) = (0, 0);
        self.actions.forget_cancels();
        let stopping = Stopping::new(self.stopping.take(), is_halt, now);
        self.stopping.insert(stopping)
    }

    pub fn handle_driver_event(&mut self, event: DriverEvent, now: Now) {
        let now_ms = now.mono_ms;
        match event {
            DriverEvent::Connected => {
                self.connection.opened(now_ms);
                self.subscriptions = Subscriptions::default();
                self.actions.reconnected();
                self.stopping.iter_mut().for_each(Stopping::reconnected);
            }
            DriverEvent::Lost(cause) => self.connection.lost(shortened(cause), now_ms),
            DriverEvent::ProbeAnswered(number) => {
                self.connection.answered(number, now_ms);
                if self.stopping.as_mut().is_some_and(|stop| stop.probe_answered(number, now_ms)) {
                    let detail = self.stopping.as_ref().and_then(Stopping::what_was_sent);
                    self.report_sent(true, detail);
                }
            }
            DriverEvent::Actions(names) => self.on_action_list(names),
            DriverEvent::Odometry(odometry) => {
                if !self.sensors.odometry(odometry, self.connection.heard_since_ms, now) {
                    let cause =
                        format!("{} holds numbers that are not finite", self.names.odometry);
                    self.note_read_error(cause, now_ms);
                }
                self.on_odometry(now_ms);
            }
            DriverEvent::Battery(charge) => self.sensors.battery(charge, now),
            DriverEvent::Goals { action, goals } => {
                let changes = self.actions.status(&action, &goals, now);
                self.on_goal_changes(changes, now);
            }
            DriverEvent::CancelAnswered { action, is_served } => {
                self.actions.cancel_answered(&action, is_served)
            }
            DriverEvent::MapFound(_) => {}
            DriverEvent::Unreadable(cause) => self.note_read_error(cause, now_ms),
        }
    }

    /// Keeps only the first error for a minute, so that many bad messages do not make many events.
    fn note_read_error(&mut self, cause: String, now: u64) {
        self.read_error.get_or_insert((shortened(cause), now));
    }

    fn on_goal_changes(&mut self, changes: Vec<GoalChange>, now: Now) {
        // Of goals that appear at once, the source's is probably the newest, so match that first.
        let mut is_late = false;
        changes.iter().rev().for_each(|change| is_late |= self.motions.follow(change));
        for GoalChange { action, goal, stage } in changes {
            if !self.actions.get(&action).is_some_and(|known| known.is_own()) {
                continue;
            }
            let was_in_flight =
                |stop: &Stopping| stop.is_halt && now.mono_ms < stop.began_ms + IN_FLIGHT_MS;
            is_late |=
                stage == GoalStage::Started && self.stopping.as_ref().is_some_and(was_in_flight);
            let (mission_id, robot_id, started_at) =
                (goal.mission_id, self.id.clone(), goal.started_at);
            let observed = ObservedGoal { mission_id, robot_id, action, started_at, stage };
            self.reports.push(RobotLinkEvent::Goal(observed));
        }
        match &mut self.stopping {
            Some(stopping) if !stopping.is_finished => stopping.next_burst_ms = now.mono_ms,
            Some(stopping) if is_late => stopping.restart(now),
            _ => {}
        }
    }

    /// Does everything that is due, and appends the resulting commands and events to `outputs`.
    pub fn advance(&mut self, now: Now, outputs: &mut Vec<RobotLinkOutput>) {
        self.now_ms = now.mono_ms;
        self.keep_connected(now.mono_ms);
        // The stop is sent before any subscription, even on a new connection.
        self.advance_stop(now);
        if self.connection.is_open() {
            self.update_subscriptions(now);
        }
        let sensors = &self.sensors;
        self.motions.prune(|from_ms| sensors.still_for_ms(from_ms, now.mono_ms), now.mono_ms);
        self.read_error.take_if(|(_, at)| now.mono_ms >= *at + READ_ERROR_MS);

        let robot_id = || self.id.clone();
        let addressed = |command| RobotLinkOutput::Command { robot_id: robot_id(), command };
        outputs.extend(self.commands.drain(..).map(addressed));
        let telemetry = self.sensors.take_report(now.mono_ms);
        let telemetry = telemetry
            .map(|telemetry| RobotLinkEvent::Telemetry { robot_id: robot_id(), telemetry });
        let status = self.take_status(now.mono_ms);
        let events = telemetry.into_iter().chain(status).chain(self.reports.drain(..));
        outputs.extend(events.map(RobotLinkOutput::Report));
    }

    fn keep_connected(&mut self, now: u64) {
        let is_stopping = self.active_stop().is_some();
        let time_limit = self.timeouts.cancel_ms << self.stuck_connections.min(5);
        let is_stuck =
            is_stopping && self.actions.unanswered_ms().is_some_and(|at| now >= at + time_limit);
        let has_gone_quiet = self.subscriptions.has_odometry
            && self.sensors.received_ms().is_some_and(|at| now >= at + ODOMETRY_SILENCE_MS);
        if self.connection.is_open() && (is_stuck || has_gone_quiet) {
            tracing::warn!(robot = self.id, is_stuck, has_gone_quiet, "replacing the connection");
            self.stuck_connections += u32::from(is_stuck);
            self.commands.push(self.connection.redial(now));
        }
        self.commands.extend(self.connection.dial(is_stopping, now));
    }

    fn advance_stop(&mut self, now: Now) {
        let missing_data = self.missing_data(now.mono_ms);
        let Some(stopping) = self.stopping.as_mut().filter(|stopping| !stopping.is_finished) else {
            return self.is_busy = false;
        };
        let context = &mut StopContext {
            actions: &mut self.actions,
            motions: &mut self.motions,
            sensors: &self.sensors,
            now,
        };
        let was_undelivered = stopping.state() == StopState::Undelivered;
        let fault =
            self.connection.fault.as_ref().map(|fault| format!("{}: {fault}", self.endpoint));
        stopping.update_state(context, fault.as_deref(), missing_data);
        if !stopping.is_finished
            && self.connection.is_open()
            && stopping.next_burst_ms <= now.mono_ms
        {
            let burst = stopping.burst(context);
            // Only the 2nd, 4th, 8th and so on are logged, as a halt may be repeated for hours.
            if stopping.bursts > 1 && stopping.bursts.is_power_of_two() {
                tracing::info!(robot = self.id, bursts = stopping.bursts, "stop repeated");
            }
            self.commands.extend(burst.commands);
            if stopping.delivery_probe.is_none() {
                let (number, probe) = self.connection.probe(now.mono_ms);
                stopping.delivery_probe = Some(number);
                self.commands.push(probe);
            }
            self.reports.extend(burst.widened.into_iter().map(|action| {
                let message = format!("the cancel of one goal did not take effect, so every goal of {action} is cancelled");
                RobotLinkEvent::Notice(Notice { robot_id: Some(self.id.clone()), ..Notice::new(Level::Warning, message) })
            }));
        }
        self.is_busy = stopping.needs_time(context);
        match stopping.progress() {
            Some(stop) if stop.state == StopState::Undelivered && !was_undelivered => {
                self.report_sent(false, stop.detail)
            }
            // Once the stop is over, report the robot as still without the usual delay.
            _ if stopping.is_finished => self.next_still_ms = 0,
            _ => {}
        }
    }

    fn report_sent(&mut self, ok: bool, detail: Option<String>) {
        let sent = StopSent { robot_id: self.id.clone(), ok, detail };
        self.reports.push(RobotLinkEvent::StopSent(sent));
    }
}

fn shortened(mut text: String) -> String {
    shorten_text(&mut text, limits::ID_BYTES);
    text
}
