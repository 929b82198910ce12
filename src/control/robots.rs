//! Keeps each robot's record, and sends it to the consoles when it changes.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::{Control, source::StopScope};
use crate::{
    draft::template,
    protocol::{Body, Level, Mission, Refusal, RefusalCode, Robot, RobotLink},
};

const MAX_ROBOTS: usize = 10_000;

#[derive(Debug, Default)]
pub struct RobotTable {
    /// Each record as the consoles last received it.
    records: IndexMap<String, Robot>,
    /// The source has listed its robots. Until it does, the records are those of the last run.
    listed: bool,
    /// The source has no list of robots, so every id is accepted.
    pub takes_any_id: bool,
    links: HashMap<String, LinkStates>,
    source_caveat: Option<String>,
}

/// The state of the source's connection to a robot, and of reins's own.
#[derive(Debug, Default)]
struct LinkStates {
    source: Option<RobotLink>,
    own: Option<RobotLink>,
    own_caveat: Option<String>,
}

impl LinkStates {
    /// The robot shows as down if either connection is down.
    fn shown(&self) -> Option<RobotLink> {
        self.source.filter(|link| *link == RobotLink::Down).or(self.own).or(self.source)
    }
}

impl RobotTable {
    pub fn get(&self, robot_id: &str) -> Option<&Robot> {
        self.records.get(robot_id)
    }

    /// Returns the combined state, for the robot's record.
    pub fn note_source_link(&mut self, id: &str, link: Option<RobotLink>) -> Option<RobotLink> {
        let links = self.links.entry(id.into()).or_default();
        links.source = link;
        links.shown()
    }

    /// Returns the combined state, for the robot's record.
    pub fn note_own_link(&mut self, robot_id: &str, link: Option<RobotLink>) -> Option<RobotLink> {
        let links = self.links.entry(robot_id.into()).or_default();
        links.own = link;
        links.shown()
    }

    /// Returns the combined caveat, for the robot's record.
    pub fn note_own_caveat(&mut self, robot_id: &str, caveat: Option<String>) -> Option<String> {
        self.links.entry(robot_id.into()).or_default().own_caveat = caveat;
        self.caveat(robot_id)
    }

    fn caveat(&self, robot_id: &str) -> Option<String> {
        let own = self.links.get(robot_id).and_then(|links| links.own_caveat.clone());
        own.into_iter().chain(self.source_caveat.clone()).reduce(|a, b| format!("{a}; {b}"))
    }

    /// The robots that work on these ids may move. The empty id could mean any of them.
    pub fn meant_by(&self, ids: &[String]) -> Vec<String> {
        if ids.iter().any(String::is_empty) { self.ids() } else { ids.into() }
    }

    pub fn is_own_link_up(&self, robot_id: &str) -> bool {
        self.links.get(robot_id).is_some_and(|links| links.own == Some(RobotLink::Up))
    }

    pub fn may_be_moving(&self) -> bool {
        self.records.values().any(Robot::may_be_moving)
    }

    pub fn is_listed(&self) -> bool {
        self.listed
    }

    pub fn has(&self, robot_id: &str) -> bool {
        self.records.contains_key(robot_id)
    }

    pub fn ids(&self) -> Vec<String> {
        self.records.keys().cloned().collect()
    }

    /// Returns the empty id, which no robot has, if there is no default robot.
    pub fn default_id(&self) -> String {
        let flagged = self.records.values().find(|robot| robot.default);
        let only = self.records.values().next().filter(|_| self.records.len() == 1);
        flagged.or(only).map(|robot| robot.robot_id.clone()).unwrap_or_default()
    }

    /// The robots that a plan names. One that a template names is checked at its step's admission.
    pub fn planned(&self, mission: &Mission) -> Vec<String> {
        let mut named: Vec<_> = mission.planned_robots().collect();
        named.sort();
        named.dedup();
        let ids = named.into_iter().map(|id| id.map_or_else(|| self.default_id(), String::from));
        ids.filter(|id| template::references(&id.as_str().into()).is_empty()).collect()
    }
}

/// Combines the identity of a robot from `description` with all other fields from `state`.
fn described(description: Robot, state: Robot) -> Robot {
    let Robot { robot_id, name, kind, default, transport, .. } = description;
    Robot { robot_id, name, kind, default, transport, ..state }
}

impl Control {
    pub(super) fn recover_robots(&mut self, robots: Vec<Robot>) {
        for robot in robots.into_iter().filter(|robot| !robot.retired) {
            let motion = self.inherit_motion(&robot);
            self.resume_halt(&robot);
            // Keep the stop's progress until the link reports on it, in case this run dies first.
            let stop = robot.stop.clone().filter(|_| self.identity.profile.has_link);
            self.publish_robot(Robot { motion, stop, ..described(robot, Robot::default()) });
        }
        self.recover_halts();
    }

    pub(super) fn list_robots(&mut self, mut robots: Vec<Robot>) {
        if robots.len() > MAX_ROBOTS {
            let count = robots.len();
            let message =
                format!("only the first {MAX_ROBOTS} of {count} robots can be seen or halted");
            self.notify(Level::Alert, message);
            robots.truncate(MAX_ROBOTS);
        }

        (self.robots.listed, self.robots.takes_any_id) = (!robots.is_empty(), robots.is_empty());
        let ids = robots.iter().map(|robot| robot.robot_id.clone());
        let mut new = Vec::from_iter(ids.filter(|id| !self.robots.has(id)));
        let listed: HashSet<&str> = robots.iter().map(|robot| robot.robot_id.as_str()).collect();
        for robot_id in self.leftovers.robots().iter().filter(|id| !listed.contains(id.as_str())) {
            self.forget_leftovers(robot_id);
        }
        let (halts, records) = (&self.ledger.halts, &mut self.robots.records);
        let is_gone = |id: &String, robot: &mut Robot| {
            !listed.contains(id.as_str()) && !halts.contains_key(id) && robot.motion.is_empty()
        };
        for (_, robot) in records.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.robots.links.remove(&robot.robot_id);
            self.telemetry.remove(&robot.robot_id);
            let robot = described(robot, Robot::default());
            self.emit(Body::RobotUpdated(Robot { retired: true, default: false, ..robot }));
        }
        for mut robot in robots {
            let known = self.robots.records.get(&robot.robot_id).cloned().unwrap_or_default();
            let telemetry = robot.telemetry.take();
            self.telemetry.extend(telemetry.map(|telemetry| (robot.robot_id.clone(), *telemetry)));
            let movement = robot.movement.or(known.movement);
            self.publish_robot(Robot { movement, ..described(robot, known) });
        }
        // The fleet's halt already covers new robots, but they have not had its stop sequence.
        new.retain(|id| self.ledger.halt_of(id).is_some());
        self.restrict_halted(&new);
        self.send_sequence(new, StopScope::Halt);
        self.check_policy_names();
        self.stop_leftovers();
    }

    pub(super) fn show_source_caveat(&mut self, caveat: Option<String>) {
        self.robots.source_caveat = caveat;
        for robot_id in self.robots.ids() {
            let caveat = self.robots.caveat(&robot_id);
            self.update_robot(&robot_id, |robot| robot.caveat = caveat);
        }
    }

    pub(super) fn update_robot(&mut self, robot_id: &str, update: impl FnOnce(&mut Robot)) {
        let mut robot = match self.robots.records.get(robot_id) {
            Some(known) => known.clone(),
            None if self.robots.records.len() >= MAX_ROBOTS => return,
            None => Robot { robot_id: robot_id.into(), ..Robot::default() },
        };
        update(&mut robot);
        self.publish_robot(robot);
    }

    fn publish_robot(&mut self, mut robot: Robot) {
        robot.halted = self.ledger.halt_of(&robot.robot_id).map(|halted| halted.halt.clone());
        if self.robots.records.get(&robot.robot_id) != Some(&robot) {
            self.announce_robot(robot);
        }
    }

    /// Sends the record to the consoles, with the newest telemetry.
    pub(super) fn announce_robot(&mut self, mut robot: Robot) {
        robot.telemetry = self.telemetry.get(&robot.robot_id).cloned().map(Box::new);
        self.robots.records.insert(robot.robot_id.clone(), robot.clone());
        self.emit(Body::RobotUpdated(robot));
    }

    /// Until the source has listed its robots every id is accepted, so that no halt is lost.
    pub(super) fn require_robot(&self, robot_id: &str) -> Result<(), Refusal> {
        let may_exist = !self.robots.listed && self.ledger.halts.len() < MAX_ROBOTS;
        if may_exist || self.robots.has(robot_id) {
            return Ok(());
        }
        let some = Vec::from_iter(self.robots.records.keys().take(12).cloned()).join(", ");
        let message = format!("this runner has no robot `{robot_id}`; its robots include: {some}");
        Err(RefusalCode::NotFound.because(message))
    }
}
