//! What a connection is asked to send of a robot, and which actions are taken for its own.

use std::collections::BTreeSet;

use super::{LinkedRobot, shortened};
use crate::{
    clock::Now,
    protocol::Movement,
    ros::{driver::DriverCommand, machine::actions::Origin},
};

/// Odometry is asked for this often while the robot moves or is being stopped, and otherwise.
const ODOMETRY_EVERY_MS: u64 = 50;
const IDLE_ODOMETRY_EVERY_MS: u64 = 250;
/// Where no list of actions has come in this time, the usual ones are tried.
const LISTING_MS: u64 = 300;
const LIST_EVERY_MS: u64 = 5_000;
/// A bridge logs an error for each request that it cannot serve.
const UNLISTED_EVERY_MS: u64 = 60_000;
const MAX_TOPICS: usize = 256;
const MAX_UNPLACED: usize = 3;

/// What is known only of the present connection.
#[derive(Default)]
pub struct Subscriptions {
    odometry_period_ms: Option<u64>,
    pub has_odometry: bool,
    advertised: BTreeSet<String>,
    pub list_at_ms: u64,
}

impl LinkedRobot {
    /// Keeps the subscriptions of an open connection as they should be.
    pub(super) fn listen(&mut self, now: Now) {
        let now_ms = now.mono_ms;
        let is_seen_moving = self.senses.movement(now_ms) == Movement::Moving;
        let is_active =
            is_seen_moving || self.active_stop().is_some() || self.actions.busy().next().is_some();
        let period_ms = if is_active { ODOMETRY_EVERY_MS } else { IDLE_ODOMETRY_EVERY_MS };
        match self.session.odometry_period_ms.replace(period_ms) {
            Some(before) if before == period_ms => {}
            before => {
                self.commands.push(DriverCommand::WatchOdometry {
                    topic: self.names.odometry.clone(),
                    period_ms,
                });
                let battery = || DriverCommand::WatchBattery { topic: self.names.battery.clone() };
                self.commands.extend(before.is_none().then(battery));
            }
        }
        for topic in self.names.velocity.iter().map(String::as_str).chain(self.standing.topics()) {
            if !self.session.advertised.contains(topic)
                && self.session.advertised.len() < MAX_TOPICS
            {
                self.session.advertised.insert(topic.into());
                self.commands.push(DriverCommand::Advertise { topic: topic.into() });
            }
        }
        let every_ms = if self.is_listed == Some(true) { LIST_EVERY_MS } else { UNLISTED_EVERY_MS };
        if now_ms >= self.session.list_at_ms {
            self.session.list_at_ms = now_ms + every_ms;
            self.commands.push(DriverCommand::ListActions);
        }
        if self.connection.open_since_ms().is_some_and(|at| now_ms >= at + LISTING_MS) {
            self.guess_actions();
        }
        let lost =
            self.actions.expire(self.timing.status_ms, self.connection.heard_since_ms, now_ms);
        if !lost.is_empty() {
            self.follow(lost, now);
        }
        let requests = self.actions.ask(is_seen_moving, now_ms);
        let probe = match requests.is_empty() {
            true => self.connection.probe_if_due(now_ms),
            false => Some(self.connection.probe(now_ms).1),
        };
        self.commands.extend(requests.into_iter().chain(probe));
    }

    /// A robot that comes up after the connection did has its actions asked for afresh.
    pub(super) fn odometry_came(&mut self, now: u64) {
        let is_late = self.connection.open_since_ms().is_some_and(|at| now > at + LISTING_MS);
        if !std::mem::replace(&mut self.session.has_odometry, true) && is_late {
            self.actions.ask_again_of_unheard();
            self.session.list_at_ms = now;
        }
    }

    pub(super) fn listed(&mut self, names: Vec<String>) {
        self.is_listed = Some(true);
        self.session.list_at_ms = self.session.list_at_ms.min(self.now_ms + LIST_EVERY_MS);
        self.unfound.clone_from(&self.names.given_actions);
        self.unfound.retain(|name| !names.contains(name));
        for name in names {
            if self.names.owns(&name) {
                self.add_action(&name, Origin::Known);
            } else if self.names.cannot_place(&name)
                && !self.names.left_alone.contains(&name)
                && self.unplaced.len() < MAX_UNPLACED
            {
                self.unplaced.insert(shortened(name));
            }
        }
    }

    pub(super) fn guess_actions(&mut self) {
        if self.is_listed.is_none() {
            self.is_listed = Some(false);
            let usual = Vec::from_iter(self.names.usual_actions().filter(|it| self.names.owns(it)));
            usual.iter().for_each(|name| self.add_action(name, Origin::Guessed));
        }
    }
}
