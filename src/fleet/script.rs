//! Builds a runner's events for tests, from the JSON that a runner would send.

use serde_json::{Value, json};

use crate::{
    clock::Now,
    link::Update,
    protocol::{
        Cursor, Event, Json, Method, Millis,
        rpc::{Role, RunnerInfo, Subscribed},
    },
};

/// The wall-clock time, 2026-09-21 14:13:20 UTC, at which a test's monotonic clock reads 0.
pub const EPOCH: Millis = 1_790_000_000_000;

pub fn now_at(mono_ms: u64) -> Now {
    Now { wall_ms: EPOCH + mono_ms as Millis, mono_ms }
}

pub fn fetch_the_box() -> Value {
    json!({"name": "fetch the box", "robot_id": "amr", "steps": [
        {"id": "shelf", "capability": "navigate_to", "inputs": {"x": 4, "y": 1}},
        {"id": "pick", "capability": "pick_object",
         "inputs": {"robot_id": "arm", "object": "glass", "seconds": 1},
         "retry": {"max_attempts": 3, "backoff_ms": 1000, "backoff_multiplier": 2}},
        {"id": "home", "capability": "navigate_to",
         "inputs": {"x": "{{shelf.outputs.reached_x}}", "y": 0}},
    ]})
}

#[derive(Default)]
pub struct Script {
    pub events: Vec<Event>,
    pub seq: u64,
    pub mono_ms: u64,
}

impl Script {
    /// A runner with the robots `amr` and `arm`.
    pub fn dock() -> Self {
        let mut script = Self::default();
        script.robot("amr", json!({"default": true})).robot("arm", json!({}));
        script
    }

    pub fn session(&self) -> Subscribed {
        Subscribed {
            runner: RunnerInfo { kind: "attach".into(), ..RunnerInfo::default() },
            stream: "s1".into(),
            now: now_at(self.mono_ms).wall_ms,
            role: Role::Control,
            methods: Method::ALL.map(|method| method.name().into()).into(),
            reset: true,
            ..Subscribed::default()
        }
        .with_traits()
    }

    /// Returns the updates that a link gives on connecting, with the events so far as the state.
    pub fn connection(&mut self) -> [Update; 3] {
        let cursor = Cursor { stream: "s1".into(), seq: self.seq };
        [
            Update::Added { address: "ws://127.0.0.1:7000".into() },
            Update::Connected(self.session()),
            Update::Synced { reset: true, events: std::mem::take(&mut self.events), cursor },
        ]
    }

    pub fn wait(&mut self, ms: u64) -> &mut Self {
        self.mono_ms += ms;
        self
    }

    pub fn emit(&mut self, kind: &str, mut fields: Value) -> &mut Self {
        self.seq += 1;
        fields["seq"] = self.seq.into();
        fields["at"] = now_at(self.mono_ms).wall_ms.into();
        fields["type"] = kind.into();
        self.events.push(Event::decode(Json::of(&fields)));
        self
    }

    pub fn robot(&mut self, id: &str, mut fields: Value) -> &mut Self {
        fields["robot_id"] = id.into();
        self.emit("robot_updated", fields)
    }

    pub fn budget(&mut self, phase: &str, used: u64, budget: u64) -> &mut Self {
        let block = (phase == "blocked").then(|| json!({"code": "round_cap", "message": "spent"}));
        let objective = json!({"id": "ob_1", "objective": "agent budget", "phase": phase,
            "revision": self.seq, "maxRounds": budget, "roundsStarted": used, "blockedReason": block});
        self.emit("objective_updated", json!({"objective": objective, "agent_budget": true}))
    }

    pub fn start(&mut self, id: &str, round: Option<u64>) -> &mut Self {
        let fields = json!({"mission_id": id, "mission": fetch_the_box(), "by": "agent",
            "objective_id": round.map(|_| "ob_1"), "round": round});
        self.emit("mission_started", fields)
    }

    pub fn dispatch(&mut self, id: &str, step: usize, attempt: u64) -> &mut Self {
        let robot = if step == 1 { "arm" } else { "amr" };
        let fields = json!({"mission_id": id, "step_index": step, "attempt": attempt,
            "robot_id": robot, "inputs": resolved_inputs(step)});
        self.emit("step_started", fields)
    }

    pub fn slip(&mut self, id: &str, attempt: u64) -> &mut Self {
        let fields = json!({"mission_id": id, "step_index": 1, "attempt": attempt,
            "error": "gripper slipped", "retry_in_ms": 1000 * attempt});
        self.emit("attempt_failed", fields)
    }

    pub fn result(&mut self, id: &str, step: usize, status: &str, took_ms: u64) -> &mut Self {
        let plan = &fetch_the_box()["steps"][step];
        let result = json!({"id": plan["id"], "capability": plan["capability"], "status": status,
            "inputs": resolved_inputs(step), "duration_ms": took_ms,
            "outputs": (status == "ok").then(|| json!({"reached_x": 4, "pose": {"x": 4, "y": 1}})),
            "error": (status == "error").then_some("gripper slipped")});
        let entry = json!({"mission_id": id, "mission_name": "fetch the box", "robot_id": "amr",
            "started_at": now_at(self.mono_ms - took_ms).wall_ms,
            "step_index": step, "step_total": 3, "result": result});
        self.emit("transcript", json!({"entry": entry}))
    }

    pub fn control(&mut self, id: &str, token: Value) -> &mut Self {
        self.emit("control_changed", json!({"mission_id": id, "token": token, "by": "ana"}))
    }

    /// Logs an accepted command from the operator `bo`.
    pub fn command(&mut self, id: &str, method: &str, target: &str) -> &mut Self {
        let fields = json!({"command_id": id, "method": method, "by": "bo", "reason": "spill",
            "target": {"kind": method.split('/').next(), "id": target}, "result": {"changed": true}});
        self.emit("command_logged", fields)
    }

    pub fn finish(&mut self, id: &str, status: &str) -> &mut Self {
        self.emit("mission_finished", json!({"mission_id": id, "result": {"status": status}}))
    }

    /// Plays five seconds of a mission: the drive to the shelf, and a first pick that fails.
    pub fn until_backoff(&mut self, id: &str, round: Option<u64>) -> &mut Self {
        self.start(id, round).dispatch(id, 0, 1).wait(4000).result(id, 0, "ok", 4000);
        self.dispatch(id, 1, 1).wait(1000).slip(id, 1)
    }

    /// Plays a whole mission of ten seconds, which fails at its third attempt to pick.
    pub fn failing_mission(&mut self, id: &str, round: Option<u64>) -> &mut Self {
        self.until_backoff(id, round).wait(1000).dispatch(id, 1, 2).wait(1000).slip(id, 2);
        self.wait(2000).dispatch(id, 1, 3).wait(1000).result(id, 1, "error", 6000);
        self.result(id, 2, "skipped", 0).finish(id, "error")
    }

    pub fn call(&mut self, id: &str, tool: &str, robot: &str) -> &mut Self {
        let content = json!({"tool": tool, "args": {"topic": "/cmd_vel"}}).to_string();
        let event = json!({"type": "tool_use", "toolCallId": id, "content": content});
        self.emit("agent_event", json!({"session_id": "a", "event": event, "robot_id": robot}))
    }

    /// Adds an agent's event to the session `a`. `more` holds its other fields.
    pub fn agent(&mut self, kind: &str, content: impl ToString, mut more: Value) -> &mut Self {
        (more["type"], more["content"]) = (kind.into(), content.to_string().into());
        self.emit("agent_event", json!({"session_id": "a", "event": more}))
    }

    /// Adds an event of a plan from the planner `mote`.
    pub fn plan(&mut self, id: &str, stage: &str, mut payload: Value) -> &mut Self {
        payload["plan_id"] = id.into();
        if let Some(ordinal) = payload["ordinal"].as_u64() {
            payload["step_id"] = format!("s{ordinal}").into();
        }
        let fields = json!({"payload": payload, "source_id": "mote",
            "event_id": format!("e{}", self.seq), "version_clock": self.seq});
        self.emit(&format!("plan_{stage}"), fields)
    }

    /// Plays six seconds of a three-step plan. The second step is delegated, and the third has begun.
    pub fn survey(&mut self, id: &str) -> &mut Self {
        self.plan(id, "created", json!({"title": "survey", "total_steps": 3, "goal_id": "stock"}));
        self.plan(id, "step_started", json!({"ordinal": 0, "description": "List the aisles"}));
        self.wait(2000).plan(id, "step_completed", json!({"ordinal": 0, "tool_calls_made": 3}));
        self.plan(id, "step_started", json!({"ordinal": 1, "description": "Count the boxes"}));
        let routing = json!({"selected_agent": "counter", "composite_score": 0.9});
        let task = json!({"ordinal": 1, "task_id": "task-7", "routing_choice": routing, "new": 1});
        self.wait(1000).plan(id, "step_delegated", task).wait(2000);
        self.plan(id, "step_completed", json!({"ordinal": 1, "tool_calls_made": 2}));
        self.plan(id, "step_started", json!({"ordinal": 2, "description": "Report"})).wait(1000)
    }

    /// Adds a tool call's result, which is a success if `error` is empty.
    pub fn reply(&mut self, id: &str, error: &str, refused: bool) -> &mut Self {
        let event = json!({"type": "tool_result", "toolCallId": id, "content": error, "toolError": !error.is_empty()});
        self.emit("agent_event", json!({"session_id": "a", "event": event, "refused": refused}))
    }
}

fn resolved_inputs(step: usize) -> Value {
    match step {
        2 => json!({"x": 4, "y": 0}),
        _ => fetch_the_box()["steps"][step]["inputs"].clone(),
    }
}
