//! The supervisor, with the test playing the hook and the rules of control.

use super::*;
use crate::{
    control::{
        admission::{AdmissionRequest, Verdict},
        source::StopScope,
    },
    protocol::{Body, Level, RunnerState},
};

/// A supervisor of AgenticROS with the robots `amr` and `arm`, and the effects it has produced.
struct SupervisorRig {
    supervisor: Supervisor,
    now_ms: u64,
    events: Vec<SourceEvent>,
    lines: Vec<(Peer, Value)>,
}

impl SupervisorRig {
    fn starting(mode: AttachMode) -> Self {
        let supervisor = Supervisor::new(mode, "secret".into(), LinkChoice::default(), 0);
        Self { supervisor, now_ms: 0, events: Vec::new(), lines: Vec::new() }
    }

    fn ready(mode: AttachMode) -> Self {
        let mut rig = Self::starting(mode);
        rig.check_in();
        rig
    }

    fn check_in(&mut self) {
        self.with(|it| it.hook_connected(1, 0));
        let robot =
            |id| json!({ "record": { "robot_id": id, "default": id == "amr" }, "namespace": id });
        self.hook("robots", json!([robot("amr"), robot("arm")]));
        self.line(Peer::Hook(1), r#"{"type":"pong"}"#.into());
        self.line(Peer::Server, json!({ "id": "secret-1", "result": {} }).to_string());
    }

    fn with(&mut self, input: impl FnOnce(&mut Supervisor)) {
        input(&mut self.supervisor);
        for effect in self.supervisor.take_effects(Now { wall_ms: 0, mono_ms: self.now_ms }) {
            match effect {
                AttachEffect::Event(event) => self.events.push(event),
                AttachEffect::Line(peer, line) => {
                    self.lines.push((peer, serde_json::from_slice(&line).unwrap()))
                }
                _ => {}
            }
        }
    }

    fn line(&mut self, peer: Peer, line: String) {
        self.with(|it| it.line(peer, line.into(), 0));
    }

    fn hook(&mut self, kind: &str, body: Value) {
        self.line(Peer::Hook(1), format!(r#"{{"type":"{kind}","body":{body}}}"#));
    }

    fn call(&mut self, tool: &str, arguments: Value) {
        let params = json!({ "name": tool, "arguments": arguments });
        self.line(
            Peer::Agent,
            json!({ "id": 1, "method": "tools/call", "params": params }).to_string(),
        );
    }

    fn drive(&mut self) {
        let ending = json!({ "kind": "velocity", "is_stamped": false });
        self.hook(
            "motion_began",
            json!({ "id": 1, "name": "/amr/cmd_vel", "ending": ending, "robot_ids": ["amr"] }),
        );
    }

    fn halt(&mut self) {
        let stop = StopRequest::new(vec!["amr".into()], StopScope::Halt);
        self.with(|it| it.instruction(Instruction::Stop(stop)));
    }

    fn wait(&mut self, ms: u64) {
        for _ in 0..ms / 50 {
            self.now_ms += 50;
            let now_ms = self.now_ms;
            self.with(|it| it.tick(now_ms));
        }
    }

    fn decide(&mut self, verdict: Verdict) {
        let id = self.request().unwrap().id();
        self.with(|it| it.instruction(Instruction::Verdict { id, verdict }));
    }

    fn last<'a, T>(&'a self, pick: impl Fn(&'a SourceEvent) -> Option<T>) -> Option<T> {
        self.events.iter().rev().find_map(pick)
    }

    fn request(&self) -> Option<&AdmissionRequest> {
        self.last(|event| if let SourceEvent::Admission(it) = event { Some(it) } else { None })
    }

    fn state(&self) -> Option<RunnerState> {
        self.last(|event| if let SourceEvent::State(it) = event { Some(it.state) } else { None })
    }

    fn stopped(&self) -> Option<&StopSent> {
        self.last(|event| match event {
            SourceEvent::Stopped { results, .. } => results.first(),
            _ => None,
        })
    }

    fn alert(&self) -> Option<&str> {
        self.last(|event| match event {
            SourceEvent::Event(Body::Notice(it)) if it.level == Level::Alert => Some(&*it.message),
            _ => None,
        })
    }

    fn has_failed(&self) -> bool {
        self.events
            .iter()
            .any(|it| matches!(it, SourceEvent::Failed { robots, .. } if robots == &["amr"]))
    }

    /// The body of the newest message of that type to a hook.
    fn sent(&self, kind: &str) -> Option<Value> {
        self.lines
            .iter()
            .rfind(|(_, line)| line["type"] == kind)
            .map(|(_, line)| line["body"].clone())
    }
}

fn mission() -> Value {
    json!({ "mission_id": "mn_1", "mission": { "steps": [{ "id": "go", "capability": "go" }] } })
}

#[test]
fn a_call_waits_for_the_hook_and_is_then_judged_by_the_robot_that_it_really_addresses() {
    let mut rig = SupervisorRig::starting(AttachMode::Mcp);
    rig.call("ros2_publish", json!({ "robot_id": "amr", "topic": "/arm/cmd_vel" }));
    assert!(rig.request().is_none());
    rig.check_in();
    assert_eq!((rig.state(), rig.alert()), (Some(RunnerState::Ready), None));
    assert_eq!(rig.request().unwrap().robots, ["arm"]);
}

#[test]
fn a_process_whose_hook_never_connects_is_not_supervised() {
    let mut rig = SupervisorRig::starting(AttachMode::Mcp);
    rig.line(Peer::Server, "{}".into());
    rig.wait(2_000);
    assert!(rig.alert().unwrap().starts_with("NOT SUPERVISED: the hook has not checked in"));
}

#[test]
fn a_step_is_asked_about_with_its_tool_and_arguments() {
    let mut rig = SupervisorRig::ready(AttachMode::Mcp);
    let step = json!({ "mission_id": "mn_1", "step_index": 0, "inputs": { "x": 1 } });
    rig.hook(
        "attempt",
        json!({ "step": step, "tool": "ros2_action_goal", "args": { "action": "/arm/pick" } }),
    );
    let AdmissionRequest { tool, arguments, robots, .. } = rig.request().unwrap();
    assert_eq!((&**tool, &*robots[0]), ("ros2_action_goal", "arm"));
    assert_eq!(arguments.text(), r#"{"action":"/arm/pick"}"#);
    rig.decide(Verdict::Refuse("halted".into()));
    assert_eq!(rig.sent("admission"), Some(json!({ "mission_id": "mn_1", "admitted": false })));
}

#[test]
fn a_mission_with_no_mcp_call_begins_only_once_it_is_admitted() {
    for (verdict, refusal) in
        [(Verdict::Admit(None), None), (Verdict::Refuse("no".into()), Some("no"))]
    {
        let mut rig = SupervisorRig::ready(AttachMode::HookOnly);
        rig.hook("mission", mission());
        assert_eq!((rig.sent("begin"), &*rig.request().unwrap().tool), (None, "run_mission"));
        rig.decide(verdict);
        assert_eq!(rig.sent("begin"), Some(json!({ "mission_id": "mn_1", "refusal": refusal })));
    }
}

#[test]
fn a_held_mission_whose_process_dies_never_starts() {
    let mut rig = SupervisorRig::ready(AttachMode::HookOnly);
    rig.hook("mission", mission());
    rig.with(|it| it.hook_closed(1, 0));
    rig.decide(Verdict::Admit(None));
    assert!(!rig.events.iter().any(|event| matches!(event, SourceEvent::MissionStarted { .. })));
    assert!(rig.events.iter().any(|event| matches!(event, SourceEvent::CallEnded { .. })));
}

#[test]
fn a_stop_is_reported_once_the_hook_and_each_follow_me_loop_have_answered() {
    let mut rig = SupervisorRig::ready(AttachMode::Mcp);
    rig.call(tools::FOLLOW_START, json!({}));
    rig.decide(Verdict::Admit(None));
    rig.halt();
    let results = json!([{ "robot_id": "amr", "ok": true, "detail": "zero sent" }]);
    rig.hook(
        "stopped",
        json!({ "request": rig.sent("stop").unwrap()["request"], "results": results }),
    );
    assert!(rig.stopped().is_none());

    let (_, call) = rig.lines.iter().rfind(|(peer, _)| *peer == Peer::Server).unwrap();
    assert_eq!(call["params"]["name"], tools::FOLLOW_STOP);
    rig.line(Peer::Server, json!({ "id": call["id"], "result": {} }).to_string());
    let StopSent { ok, detail, .. } = rig.stopped().unwrap();
    assert_eq!(
        (*ok, detail.as_deref()),
        (true, Some("zero sent; stop sent for following (depth)"))
    );
}

#[test]
fn a_process_that_dies_fails_its_stops_and_leaves_its_motion_to_the_robot_link() {
    let mut rig = SupervisorRig::ready(AttachMode::Mcp);
    rig.drive();
    rig.halt();
    rig.with(|it| it.hook_closed(1, 0));
    assert!(rig.has_failed() && !rig.stopped().unwrap().ok);
    assert_eq!(rig.state(), Some(RunnerState::NotSupervised));
}

#[test]
fn a_frozen_process_is_not_supervised_until_it_answers_again() {
    let mut rig = SupervisorRig::ready(AttachMode::Mcp);
    rig.drive();
    rig.wait(3_000);
    assert!(!rig.has_failed());
    rig.wait(500);
    assert!(rig.has_failed() && rig.alert().unwrap().contains(hooks::FROZEN));
    rig.line(Peer::Hook(1), r#"{"type":"pong"}"#.into());
    assert_eq!(rig.state(), Some(RunnerState::Ready));
}

#[test]
fn an_unknown_or_incomplete_hook_message_is_an_alert() {
    for kind in ["from_next_year", "stopped"] {
        let mut rig = SupervisorRig::ready(AttachMode::Mcp);
        rig.hook(kind, json!({}));
        assert!(rig.alert().unwrap().contains("could not be read"));
    }
}
