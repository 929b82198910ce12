//! Stops a robot without being asked: on repeated failures, a flood of calls, a measured breach of
//! the policy, or a velocity that has stood for too long.

use std::collections::{HashMap, HashSet, VecDeque};

use hashlink::LruCache;

use super::{
    Control, MAX_REMEMBERED,
    admission::{AdmissionRequest, CallPurpose},
    source::StopScope,
    tokens::CancelCause,
};
use crate::{
    policy::{Breach, ToolKind},
    protocol::{Action, BY_POLICY, Level, Robot, Telemetry, json::shorten_text, limits},
};

const MINUTE_MS: u64 = 60_000;
/// How many different errors are counted for one capability or tool on one robot.
const MAX_ERRORS: usize = 16;
/// A robot that was released in a zone is halted again if it goes this much further in.
const DEEPER_METRES: f64 = 0.25;

#[derive(Debug)]
pub struct Watchdog {
    /// By robot and capability or tool, how often each error has occurred since the last success.
    failures: LruCache<(String, String), LruCache<String, usize>>,
    /// When each acting call of the last minute was made.
    calls_mono_ms: VecDeque<u64>,
    /// The limits that each robot has broken, and has not yet got clear of. With each is the least
    /// distance that it has been past the zone's outline since its release.
    breaches: HashMap<String, HashMap<Option<String>, f64>>,
    /// For each robot, why operators were told that its zones cannot be judged.
    unjudged: HashMap<String, String>,
    /// By robot and name, when each velocity was last set and by which mission. Oldest first.
    velocities: LruCache<(String, String), (u64, Option<String>)>,
}

impl Default for Watchdog {
    fn default() -> Self {
        let (calls_mono_ms, breaches, unjudged) = Default::default();
        let (failures, velocities) = (LruCache::new(MAX_REMEMBERED), LruCache::new(MAX_REMEMBERED));
        Self { failures, calls_mono_ms, breaches, unjudged, velocities }
    }
}

impl Watchdog {
    pub fn forget_breaches(&mut self) {
        self.breaches.clear();
    }

    /// A released robot gets a fresh count. It may stay in a zone, so that it can be driven out.
    pub fn release(&mut self, robots: &[String]) {
        let robots = HashSet::<&String>::from_iter(robots);
        let counted =
            self.failures.iter().map(|(key, _)| key).filter(|(id, _)| robots.contains(id));
        for key in Vec::from_iter(counted.cloned()) {
            self.failures.remove(&key);
        }
        for robot_id in robots {
            self.breaches.get_mut(robot_id).map(|limits| limits.remove(&None));
        }
        self.calls_mono_ms.clear();
    }
}

impl Control {
    /// Work that names no known robot is charged to the default one, whose halt then refuses it.
    fn halt_by_policy(&mut self, robot_id: &str, mut cause: String) {
        let robot_id = match robot_id {
            id if self.robots.has(id) || self.robots.takes_any_id && !id.is_empty() => id.into(),
            _ => Some(self.robots.default_id())
                .filter(|id| !id.is_empty())
                .unwrap_or(Robot::UNNAMED.into()),
        };
        if self.is_halted(&robot_id) || self.shutting_down {
            return;
        }
        if self.enforced.policy.dry_run {
            return self.report(
                &robot_id,
                Level::Warning,
                format!("dry run: would halt it: {cause}"),
            );
        }
        shorten_text(&mut cause, limits::REASON_BYTES);
        let halt = Action::HaltRobot { robot_id: robot_id.clone() };
        self.own_command(BY_POLICY.into(), Some(cause.clone()), halt);
        self.notify_of_robot(&robot_id, Level::Alert, format!("halted by the policy: {cause}"));
    }

    /// Counts one attempt at the capability or tool `name`. It succeeded if there is no error.
    pub(super) fn count_outcome(&mut self, robot_id: &str, name: &str, error: Option<String>) {
        let Some(most) = self.enforced.policy.max_same_failures() else { return };
        let (key, failures) = ((robot_id.into(), name.into()), &mut self.watchdog.failures);
        let errors = failures.remove(&key);
        let Some(mut error) = error else { return };
        shorten_text(&mut error, limits::ID_BYTES);
        let mut errors = errors.unwrap_or_else(|| LruCache::new(MAX_ERRORS));
        let count = errors.remove(&error).unwrap_or(0) + 1;
        errors.insert(error.clone(), count % most);
        failures.insert(key, errors);
        if count >= most {
            let times =
                if count == 1 { "once".into() } else { format!("{count} times in the same way") };
            self.halt_by_policy(robot_id, format!("{name} failed {times}: {error}"));
        }
    }

    /// Counts an agent's acting call, even one that is then refused.
    pub(super) fn count_call(&mut self, request: &AdmissionRequest) {
        let Some(most) = self.enforced.policy.max_calls_per_minute() else { return };
        let is_call = request.purpose().is_some_and(|it| *it != CallPurpose::PartOfCall)
            && request.tool_kind == ToolKind::Acts;
        if !is_call || self.approvals.has_grant(&request.id()) {
            return;
        }
        let (now, calls) = (self.now.mono_ms, &mut self.watchdog.calls_mono_ms);
        calls.push_back(now);
        while calls.len() > most + 1 || calls.front().is_some_and(|at| at + MINUTE_MS <= now) {
            calls.pop_front();
        }
        if calls.len() > most {
            let cause = format!("the agent made more than {most} acting calls in a minute");
            request.robots.iter().for_each(|id| self.halt_by_policy(id, cause.clone()));
        }
    }

    pub(super) fn check_measurements(&mut self, robot_id: &str, telemetry: &Telemetry) {
        let policy = self.enforced.policy.clone();
        if let Some(pose) = &telemetry.pose {
            match policy.unjudged_pose(robot_id, pose) {
                Some(cause) => self.warn_of_unjudged_zones(robot_id, cause),
                None => drop(self.watchdog.unjudged.remove(robot_id)),
            }
        }
        let before = self.watchdog.breaches.remove(robot_id).unwrap_or_default();
        let mut after = HashMap::new();
        for Breach { zone, fault, metres } in policy.breaches(robot_id, telemetry) {
            let least = match (before.get(&zone), fault) {
                // A halted robot may coast further in, and is driven out from where it comes to rest.
                (Some(_), _) if self.is_halted(robot_id) => metres,
                (Some(least), _) if metres <= least + DEEPER_METRES => metres.min(*least),
                (_, Some(fault)) => {
                    self.halt_by_policy(robot_id, fault);
                    metres
                }
                (_, None) => continue,
            };
            after.insert(zone, least);
        }
        if !after.is_empty() {
            self.watchdog.breaches.insert(robot_id.into(), after);
        }
    }

    pub(super) fn warn_of_unjudged_zones(&mut self, robot_id: &str, cause: String) {
        let known = if self.robots.has(robot_id) { robot_id } else { "" };
        if self.watchdog.unjudged.insert(known.into(), cause.clone()).as_ref() != Some(&cause) {
            self.report(known, Level::Alert, format!("no zone can halt it: {cause}"));
        }
    }

    pub(super) fn velocity_set(
        &mut self,
        robot_id: String,
        name: String,
        mission_id: Option<String>,
    ) {
        self.watchdog.velocities.insert((robot_id, name), (self.now.mono_ms, mission_id));
    }

    pub(super) fn velocity_deadline_mono_ms(&self) -> Option<u64> {
        let (_, (set_mono_ms, _)) = self.watchdog.velocities.iter().next()?;
        Some(set_mono_ms + self.enforced.policy.max_velocity_ms()?)
    }

    pub(super) fn end_old_velocities(&mut self) {
        while self.velocity_deadline_mono_ms().is_some_and(|due| due <= self.now.mono_ms)
            && let Some(((robot_id, name), (_, mission_id))) = self.watchdog.velocities.remove_lru()
        {
            if self.robots.get(&robot_id).is_some_and(|robot| robot.motion.contains(&name)) {
                self.end_velocity(robot_id, mission_id);
            }
        }
    }

    fn end_velocity(&mut self, robot_id: String, mission_id: Option<String>) {
        let policy = &self.enforced.policy;
        let seconds = policy.max_velocity_ms().unwrap_or_default() as f64 / 1e3;
        let cause = format!("max_velocity_seconds: a velocity stood for {seconds} s");
        if policy.dry_run {
            return self.report(
                &robot_id,
                Level::Warning,
                format!("dry run: would zero it: {cause}"),
            );
        }
        let words = format!("Stopped by the policy: {cause}. Renew or zero it sooner.");
        match &mission_id {
            Some(mission_id) => _ = self.cancel_as_reins(mission_id, CancelCause::Refusal, &words),
            None => self.explain_stop(&robot_id, &words),
        }
        let scope = mission_id.map_or(StopScope::DirectCalls, |id| StopScope::Missions(vec![id]));
        self.send_sequence(vec![robot_id.clone()], scope);
        self.notify_of_robot(
            &robot_id,
            Level::Warning,
            format!("{cause}, so a zero is being sent"),
        );
    }
}
