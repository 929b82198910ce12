//! Keeps a robot's subscriptions up to date, and finds out which actions belong to the robot.

use std::collections::BTreeSet;

use super::{LinkedRobot, shortened};
use crate::{
    clock::Now,
    protocol::Movement,
    ros::{driver::DriverCommand, machine::actions::ActionOrigin},
};

/// The odometry period while the robot moves or is being stopped.
const ODOMETRY_EVERY_MS: u64 = 50;
const IDLE_ODOMETRY_EVERY_MS: u64 = 250;
/// If no list of actions arrives within this time, Nav2's usual actions are assumed.
const LISTING_MS: u64 = 300;
const LIST_EVERY_MS: u64 = 5_000;
/// An unanswered request is repeated ever more seldom, because the bridge logs each one.
const FIRST_RETRY_MS: u64 = 2_000;
const SLOWEST_RETRY_MS: u64 = 60_000;
const MAX_TOPICS: usize = 256;
const MAX_AMBIGUOUS_ACTIONS: usize = 3;

/// The state that lasts only as long as the current connection.
#[derive(Default)]
pub struct Subscriptions {
    odometry_period_ms: Option<u64>,
    pub has_odometry: bool,
    advertised: BTreeSet<String>,
    pub list_at_ms: u64,
    retry_idle_at_ms: u64,
}

impl LinkedRobot {
    /// Sends the subscriptions, status requests and probes that are due on an open connection.
    pub(super) fn update_subscriptions(&mut self, now: Now) {
        let now_ms = now.mono_ms;
        let is_seen_moving = self.sensors.movement(now_ms) == Movement::Moving;
        let is_active =
            is_seen_moving || self.active_stop().is_some() || self.actions.busy().next().is_some();
        let period_ms = if is_active { ODOMETRY_EVERY_MS } else { IDLE_ODOMETRY_EVERY_MS };
        match self.subscriptions.odometry_period_ms.replace(period_ms) {
            Some(before) if before == period_ms => {}
            before => {
                let topic = self.names.odometry.clone();
                self.commands.push(DriverCommand::WatchOdometry { topic, period_ms });
                let battery = || DriverCommand::WatchBattery { topic: self.names.battery.clone() };
                self.commands.extend(before.is_none().then(battery));
            }
        }
        for topic in self.names.velocity.iter().map(String::as_str).chain(self.motions.topics()) {
            if !self.subscriptions.advertised.contains(topic)
                && self.subscriptions.advertised.len() < MAX_TOPICS
            {
                self.subscriptions.advertised.insert(topic.into());
                self.commands.push(DriverCommand::Advertise { topic: topic.into() });
            }
        }
        let open_ms = self.connection.open_since_ms().map_or(0, |at| now_ms.saturating_sub(at));
        let retry_ms = open_ms.clamp(FIRST_RETRY_MS, SLOWEST_RETRY_MS);
        let every_ms = if self.is_listed == Some(true) { LIST_EVERY_MS } else { retry_ms };
        if now_ms >= self.subscriptions.list_at_ms {
            self.subscriptions.list_at_ms = now_ms + every_ms;
            self.commands.push(DriverCommand::ListActions);
        }
        if self.connection.open_since_ms().is_some_and(|at| now_ms >= at + LISTING_MS) {
            self.guess_actions();
        }
        let lost =
            self.actions.expire(self.timeouts.status_ms, self.connection.heard_since_ms, now_ms);
        if !lost.is_empty() {
            self.on_goal_changes(lost, now);
        }
        // A bridge that had not yet found a server when it was asked misses the goals begun by then.
        if now_ms >= self.subscriptions.retry_idle_at_ms {
            self.subscriptions.retry_idle_at_ms = now_ms + retry_ms;
            self.commands.extend(self.actions.idle_requests());
        }
        let requests = self.actions.due_requests(is_seen_moving, now_ms);
        let probe = match requests.is_empty() {
            true => self.connection.probe_if_due(now_ms),
            false => Some(self.connection.probe(now_ms).1),
        };
        self.commands.extend(requests.into_iter().chain(probe));
    }

    /// If odometry first arrives late, the robot has just started, so its actions are listed again.
    pub(super) fn on_odometry(&mut self, now: u64) {
        if !self.subscriptions.has_odometry {
            tracing::debug!(robot = self.id, topic = self.names.odometry, "first odometry");
        }
        let is_late = self.connection.open_since_ms().is_some_and(|at| now > at + LISTING_MS);
        if !std::mem::replace(&mut self.subscriptions.has_odometry, true) && is_late {
            self.actions.retry_unanswered();
            self.subscriptions.list_at_ms = now;
        }
    }

    pub(super) fn on_action_list(&mut self, names: Vec<String>) {
        self.is_listed = Some(true);
        self.subscriptions.list_at_ms =
            self.subscriptions.list_at_ms.min(self.now_ms + LIST_EVERY_MS);
        self.missing_actions.clone_from(&self.names.given_actions);
        self.missing_actions.retain(|name| !names.contains(name));
        for name in names {
            if self.names.owns(&name) {
                self.add_action(&name, ActionOrigin::Known);
            } else if self.names.is_ambiguous(&name)
                && !self.names.left_alone.contains(&name)
                && self.ambiguous_actions.len() < MAX_AMBIGUOUS_ACTIONS
            {
                self.ambiguous_actions.insert(shortened(name));
            }
        }
    }

    pub(super) fn guess_actions(&mut self) {
        if self.is_listed.is_none() {
            self.is_listed = Some(false);
            let usual = Vec::from_iter(self.names.usual_actions().filter(|it| self.names.owns(it)));
            usual.iter().for_each(|name| self.add_action(name, ActionOrigin::Guessed));
        }
    }
}
