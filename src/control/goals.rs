//! Shows each goal that another ROS client gave a robot as a mission of one step.

use serde_json::json;

use super::Control;
use crate::protocol::{Body, Json, Millis, MissionLost, MissionStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct ObservedGoal {
    pub mission_id: String,
    pub robot_id: String,
    pub action: String,
    /// When the robot link first saw the goal.
    pub started_at: Millis,
    pub stage: GoalStage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GoalStage {
    Started,
    Ended(MissionStatus),
    /// The action server has dropped the goal from its list, or has been silent for too long.
    Lost,
}

impl Control {
    pub(super) fn observe_goal(&mut self, goal: ObservedGoal) {
        if self.identity.profile.shows_goals && !self.shutting_down {
            // This only parses JSON that it has built itself, so it cannot fail.
            let _ = self.report_goal(goal);
        }
    }

    fn report_goal(&mut self, goal: ObservedGoal) -> serde_json::Result<()> {
        let ObservedGoal { mission_id, robot_id, action, started_at, stage } = goal;
        let name = action.rsplit('/').next().unwrap_or_default();
        match stage {
            GoalStage::Started => {
                let mission = json!({ "name": name, "robot_id": robot_id,
                    "steps": [{ "id": name, "capability": action }] });
                let started =
                    json!({ "mission_id": mission_id, "mission": mission, "observed": true });
                let step = json!({ "mission_id": mission_id, "step_index": 0, "attempt": 1,
                    "robot_id": robot_id, "inputs": {} });
                self.track_observed(Json::of(&started).read()?, robot_id);
                self.emit(Body::StepStarted(Json::of(&step).read()?));
            }
            GoalStage::Ended(status) => {
                let duration_ms = (self.now.wall_ms - started_at).max(0);
                let error =
                    (status == MissionStatus::Error).then_some("the robot aborted the goal");
                let entry = json!({ "mission_id": mission_id, "robot_id": robot_id,
                    "started_at": started_at, "step_index": 0, "step_total": 1,
                    "result": { "id": name, "capability": action, "status": status, "inputs": {},
                        "error": error, "duration_ms": duration_ms } });
                let finished = json!({ "mission_id": mission_id, "result": { "status": status,
                    "steps_run": 1, "steps_total": 1, "duration_ms": duration_ms } });
                self.transcript(Json::of(&entry).read()?);
                self.mission_finished(Json::of(&finished).read()?);
            }
            GoalStage::Lost => {
                let reason = "its action server has stopped reporting it".into();
                self.mission_lost(MissionLost { mission_id, reason });
            }
        }
        Ok(())
    }
}
