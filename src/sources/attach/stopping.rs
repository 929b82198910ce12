//! The stop sequence: the hook's part, and the following that only a tool call can end.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{internal_calls::InternalCall, supervisor::Supervisor, tools};
use crate::{
    control::source::{SourceEvent, StopRequest, StopScope},
    protocol::StopSent,
};

/// A loop in the host that outlives the call that started it, and keeps publishing velocities.
/// The mode `node` runs on the robot, and the hook tracks it at the transport.
#[derive(Clone, Debug, PartialEq)]
pub struct Following {
    pub robot_id: String,
    mode: &'static str,
    mission_id: Option<String>,
    by_operator: bool,
}

impl Following {
    pub fn name(&self) -> String {
        format!("following ({})", self.mode)
    }

    fn is_covered_by(&self, stop: &StopRequest) -> bool {
        match &stop.scope {
            StopScope::Missions(missions) => {
                self.mission_id.as_ref().is_some_and(|id| missions.contains(id))
            }
            StopScope::Agent => !self.by_operator,
            StopScope::Halt => stop.robots.contains(&self.robot_id),
            StopScope::Shutdown => true,
        }
    }
}

/// The answers to one try of a stop sequence, as they come in.
#[derive(Debug)]
pub struct PendingStop {
    stop_id: u64,
    awaited: usize,
    /// The robots to which the robot link sends this stop, if the hook has nothing to send.
    left_to_link: Vec<String>,
    results: IndexMap<String, Vec<StopSent>>,
}

impl Supervisor {
    pub(super) fn note_following(&mut self, tool: &str, args: &Value, mission_id: Option<&str>) {
        if tool != tools::FOLLOW_START && tool != tools::FOLLOW_STOP {
            return;
        }
        let (robot_id, mode) = (self.roster.addressed(args), tools::follow_mode(args));
        self.following
            .retain(|following| (&following.robot_id, following.mode) != (&robot_id, mode));
        if tool == tools::FOLLOW_START && mode != "node" && self.roster.has(&robot_id) {
            let by_operator = mission_id
                .and_then(|id| self.missions.get(id))
                .is_some_and(|tracked| tracked.by_operator);
            self.following.push(Following {
                robot_id,
                mode,
                mission_id: mission_id.map(String::from),
                by_operator,
            });
        }
        self.show_motion();
    }

    pub(super) fn forget_following(&mut self) {
        self.following.clear();
        self.show_motion();
    }

    pub(super) fn stop(&mut self, stop: StopRequest) {
        let request = self.next_request();
        self.tell_hooks(&json!({ "type": "stop", "request": request, "stop": stop }));
        self.interrupt_calls(&stop);
        let followers: Vec<Following> = self
            .following
            .iter()
            .filter(|following| following.is_covered_by(&stop))
            .cloned()
            .collect();
        let results = stop.robots.iter().map(|robot_id| (robot_id.clone(), Vec::new())).collect();
        let awaited = self.hooks.len().max(1) + followers.len();
        let left_to_link =
            if stop.scope == StopScope::Halt { stop.linked.clone() } else { Vec::new() };
        self.gatherings
            .insert(request, PendingStop { stop_id: stop.stop_id, awaited, left_to_link, results });
        for following in followers {
            let args = json!({ "robot_id": following.robot_id, "mode": following.mode });
            self.send_internal_call(
                InternalCall::EndFollowing { gathering: request, following },
                tools::FOLLOW_STOP,
                args,
            );
        }
        for hook in self.hooks.values_mut() {
            hook.stops.insert(request, stop.clone());
        }
        if self.hooks.is_empty() {
            self.stop_unsent(request, &stop, "no hook is connected to send it");
        }
    }

    /// Answers in a hook's place. A shutdown needs nothing sent to a robot with nothing standing.
    pub(super) fn stop_unsent(&mut self, request: u64, stop: &StopRequest, cause: &str) {
        let in_need = |robot_id: &&String| {
            stop.scope != StopScope::Shutdown || self.shown_motion.contains_key(*robot_id)
        };
        let failures = stop.robots.iter().filter(in_need).map(|id| StopSent {
            robot_id: id.clone(),
            ok: false,
            detail: Some(cause.into()),
        });
        self.gather(request, failures.collect());
    }

    pub(super) fn following_ended(
        &mut self,
        gathering: u64,
        following: Following,
        error: Option<String>,
    ) {
        let (ok, name) = (error.is_none(), following.name());
        if ok {
            self.following.retain(|standing| *standing != following);
            self.show_motion();
        }
        let detail = error
            .map_or_else(|| format!("stop sent for {name}"), |error| format!("{name}: {error}"));
        self.gather(
            gathering,
            vec![StopSent { robot_id: following.robot_id, ok, detail: Some(detail) }],
        );
    }

    pub(super) fn gather(&mut self, request: u64, results: Vec<StopSent>) {
        let Some(mut gathering) = self.gatherings.remove(&request) else { return };
        for result in results {
            gathering.results.entry(result.robot_id.clone()).or_default().push(result);
        }
        gathering.awaited -= 1;
        if gathering.awaited > 0 {
            return drop(self.gatherings.insert(request, gathering));
        }
        let results = gathering.results.into_iter().map(|(robot_id, parts)| {
            let details: IndexSet<&str> =
                parts.iter().filter_map(|part| part.detail.as_deref()).collect();
            let detail = match details.is_empty() {
                true if gathering.left_to_link.contains(&robot_id) => "by reins's own link".into(),
                true => "nothing to cancel or zero".into(),
                false => Vec::from_iter(details).join("; "),
            };
            StopSent { robot_id, ok: parts.iter().all(|part| part.ok), detail: Some(detail) }
        });
        self.report(SourceEvent::Stopped {
            stop_id: gathering.stop_id,
            results: results.collect(),
        });
    }
}
