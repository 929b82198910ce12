//! The demo's imitation of an LLM agent. Its words and token counts are scripted, but its missions
//! really run, and its last message depends on how they end.

use std::collections::VecDeque;

use serde_json::{Value, json};

use crate::{
    protocol::{AgentEvent, AgentEventFields, Body, Mission, Picture, new_id},
    sources::engine_source::{Agent, AgentAction, MissionReply},
};

const THINKING_MS: u64 = 300;

pub struct Task {
    pub session: &'static str,
    pub prompt: &'static str,
    /// What the agent says before it runs the mission.
    pub intention: &'static str,
    pub mission: Mission,
    /// What the agent says, and the mission that it runs instead, if the first one is refused.
    pub correction: Option<(&'static str, Mission)>,
    /// The pause before the task is repeated, or `None` to do it only once.
    pub pause_ms: Option<u64>,
}

pub struct Assistant {
    task: Task,
    /// The agent's next actions. It performs one group every `THINKING_MS`.
    steps: VecDeque<Vec<AgentAction>>,
    due_ms: u64,
    turns: u64,
    /// The id of the mission that the agent is waiting for, which is also its tool call's id.
    awaited: Option<String>,
    /// The task's correction, until this turn has used it.
    correction: Option<(&'static str, Mission)>,
}

impl Assistant {
    pub fn new(task: Task) -> Self {
        Self { task, steps: VecDeque::new(), due_ms: 0, turns: 0, awaited: None, correction: None }
    }

    fn event(&self, kind: &str, content: impl ToString, call_id: Option<&str>) -> AgentEvent {
        let event = AgentEventFields {
            kind: kind.into(),
            content: Some(content.to_string()),
            tool_call_id: call_id.map(String::from),
            turn_id: Some(format!("turn-{}", self.turns)),
            ..AgentEventFields::default()
        };
        AgentEvent { session_id: self.task.session.into(), event, ..AgentEvent::default() }
    }

    fn say(&self, kind: &str, content: impl ToString) -> AgentAction {
        report(self.event(kind, content, None))
    }

    /// Reports token usage. The input grows with each turn, as a real model's context does.
    fn usage(&self, output_tokens: u64) -> AgentAction {
        let input_tokens = 1_800 + 420 * self.turns.min(200);
        let cost = (3 * input_tokens + 15 * output_tokens) / 10;
        let usage = json!({"input_tokens": input_tokens, "output_tokens": output_tokens,
            "cost_millicents": cost});
        self.say("usage", usage)
    }

    fn begin_turn(&mut self, robots: Value) {
        self.turns += 1;
        let (look, prompt) = (new_id("call"), self.task.prompt);
        let asked = json!({"tool": "check_robots", "args": {"robots": robots}});
        let steps = [
            vec![
                self.say("turn_started", prompt),
                self.say("text", "First I'll check that the robots are free."),
                self.usage(64),
                report(self.event("tool_use", asked, Some(&look))),
            ],
            vec![report(self.event("tool_result", json!({"free": robots}), Some(&look)))],
        ];
        self.steps.extend(steps);
        self.correction.clone_from(&self.task.correction);
        self.run_mission(self.task.intention, self.task.mission.clone());
    }

    fn take_picture(&mut self) {
        let (call, base64) = (new_id("call"), super::scenery::camera_frame());
        let asked = json!({"tool": "camera_snapshot", "args": {"camera": "front"}});
        let picture = Picture::new("image/png", &base64);
        let result = self.event("tool_result", "[image/png]", Some(&call));
        self.steps.push_back(vec![
            report(self.event("tool_use", asked, Some(&call))),
            AgentAction::Picture(picture.clone(), base64),
            report(AgentEvent { pictures: vec![picture], ..result }),
        ]);
    }

    fn run_mission(&mut self, intention: &str, mission: Mission) {
        let mission_id = new_id("mn");
        let run = json!({"tool": "run_mission", "args": {"mission": mission}});
        let run = self.event("tool_use", run, Some(&mission_id));
        self.steps.push_back(vec![
            self.say("text", intention),
            self.usage(310),
            report(AgentEvent { mission_id: Some(mission_id.clone()), ..run }),
            AgentAction::Mission { mission_id: mission_id.clone(), mission },
        ]);
        self.awaited = Some(mission_id);
    }
}

fn report(event: AgentEvent) -> AgentAction {
    AgentAction::Event(Body::Agent(event).into())
}

impl Agent for Assistant {
    fn turn(&mut self, mono_ms: u64, is_free: &dyn Fn(&str) -> bool) -> Vec<AgentAction> {
        if mono_ms < self.due_ms {
            return Vec::new();
        }
        let is_asked = self.turns == 0 || self.task.pause_ms.is_some();
        if is_asked && self.steps.is_empty() && self.awaited.is_none() {
            let robots = self.task.mission.planned_robots().flatten();
            let robots = std::collections::BTreeSet::from_iter(robots);
            if robots.iter().all(|robot| is_free(robot)) {
                self.begin_turn(json!(robots));
            }
        }
        let Some(step) = self.steps.pop_front() else { return Vec::new() };
        let is_over = self.steps.is_empty() && self.awaited.is_none();
        self.due_ms = mono_ms + self.task.pause_ms.filter(|_| is_over).unwrap_or(THINKING_MS);
        step
    }

    fn on_reply(&mut self, mission_id: &str, answer: &MissionReply) {
        if self.awaited.take_if(|awaited| awaited == mission_id).is_none() {
            return;
        }
        let (message, closing) = match answer {
            MissionReply::Done(message) => (message, "Done. Every step succeeded."),
            MissionReply::Failed(message) => {
                (message, "The mission did not succeed, so I stopped there.")
            }
            MissionReply::Refused(message) => {
                (message, "I may not start the mission. An operator must allow it.")
            }
        };
        let mut result = self.event("tool_result", message, Some(mission_id));
        result.event.tool_error = Some(!matches!(answer, MissionReply::Done(_)));
        let is_refused = matches!(answer, MissionReply::Refused(_));
        result.refused = is_refused;
        self.steps.push_back(vec![report(result)]);
        if let Some((intention, mission)) = self.correction.take().filter(|_| is_refused) {
            return self.run_mission(intention, mission);
        }
        if matches!(answer, MissionReply::Failed(_)) {
            self.take_picture();
        }
        let closing =
            vec![self.say("text", closing), self.usage(42), self.say("turn_complete", "")];
        self.steps.push_back(closing);
    }
}
