//! The demo's planning agent, which repeats one scripted plan that has a delegated step.

use serde_json::{Value, json};

use crate::{
    protocol::{
        Body, Json,
        PlanStage::{self, *},
        new_id,
    },
    sources::engine_source::{Agent, AgentAction},
};

const EMITTER: &str = "planner";

#[derive(Default)]
pub struct Stocktake {
    plan_id: String,
    /// How many events the agent has sent.
    clock: usize,
    due_ms: u64,
}

/// The plan's events, each with the delay in milliseconds before the next.
fn script(plan_id: &str) -> [(PlanStage, Value, u64); 9] {
    let task_id = plan_id.replace("plan", "task");
    let routing = json!({"selected_agent": "vision-2", "composite_score": 0.87,
        "sub_scores": {"trust": 0.92, "latency": 0.74}, "alternatives_considered": 3});
    [
        (Created, json!({"title": "count the stock", "total_steps": 3}), 0),
        (StepStarted, json!({"ordinal": 0, "description": "List the shelves"}), 2_500),
        (StepCompleted, json!({"ordinal": 0, "tool_calls_made": 2}), 0),
        (StepStarted, json!({"ordinal": 1, "description": "Count the boxes"}), 500),
        (
            StepDelegated,
            json!({"ordinal": 1, "task_id": task_id, "routing_choice": routing}),
            9_000,
        ),
        (StepCompleted, json!({"ordinal": 1, "task_id": task_id, "tool_calls_made": 6}), 0),
        (StepStarted, json!({"ordinal": 2, "description": "Write the report"}), 4_000),
        (StepCompleted, json!({"ordinal": 2, "tool_calls_made": 1}), 0),
        (Completed, json!({}), 8_000),
    ]
}

impl Agent for Stocktake {
    fn turn(&mut self, mono_ms: u64, _: &dyn Fn(&str) -> bool) -> Vec<AgentAction> {
        if mono_ms < self.due_ms {
            return Vec::new();
        }
        let script = script(&self.plan_id);
        let (stage, mut payload, wait_ms) = script[self.clock % script.len()].clone();
        if stage == Created {
            self.plan_id = new_id("plan");
        }
        (self.clock, self.due_ms) = (self.clock + 1, mono_ms + wait_ms);
        (payload["plan_id"], payload["goal_id"]) = (json!(self.plan_id), json!("inventory"));
        if stage.is_step_event() {
            payload["step_id"] = format!("step-{}", payload["ordinal"]).into();
        }
        let event = json!({"payload": payload, "source_id": EMITTER, "version_clock": self.clock});
        vec![AgentAction::Event(Body::decode(stage.name(), &Json::of(&event)).into())]
    }
}
