//! `Control` with one running mission and no host, for `benches/`.

use serde_json::json;

use super::{
    Control, ControlEffect, ControlInput, Identity, Recovered,
    admission::{AdmissionRequest, Verdict},
    enforcement::PolicyInput,
    source::{Instruction, Profile, SourceEvent},
};
use crate::{
    clock::Now,
    policy::{Policy, ToolKind},
    protocol::{Json, Robot},
};

pub struct AdmissionBench {
    control: Control,
    request: AdmissionRequest,
}

impl AdmissionBench {
    /// The mission's step drives `amr` to (50, 50) at 0.2 m/s, with a Nav2 goal as its arguments.
    pub fn new(policy: Option<&str>) -> color_eyre::Result<Self> {
        let (name, family, stream) = Default::default();
        let profile = Profile::running("bench");
        let identity = Identity { name, family, stream, profile, started_mono_ms: 0 };
        let (mut control, _) = Control::start(identity, Recovered::default(), Now::read());
        let robots =
            SourceEvent::Robots(vec![Robot { robot_id: "amr".into(), ..Robot::default() }]);
        let started =
            json!({"mission_id": "m", "mission": {"steps": [{"capability": "navigate_to"}]}});
        let started =
            SourceEvent::MissionStarted { started: Json::of(&started).read()?, call_id: None };
        let policy = policy.map(Policy::parse).transpose()?;
        let loaded =
            policy.map(|it| PolicyInput::Loaded { file: "bench".into(), policy: it.into() });
        let inputs = [robots, started].map(ControlInput::Source);
        for input in inputs.into_iter().chain(loaded.map(ControlInput::Policy)) {
            control.handle(input, Now::read());
        }
        let step = json!({"mission_id": "m", "step_index": 0, "attempt": 1, "robot_id": "amr",
            "inputs": {"x": 50, "y": 50, "speed": 0.2}});
        let arguments = json!({"action": "navigate_to_pose", "goal": {"pose": {
            "header": {"frame_id": "map"},
            "pose": {"position": {"x": 50, "y": 50, "z": 0}, "orientation": {"z": 0, "w": 1}}}}});
        let (step, tool) = (Json::of(&step).read()?, "ros2_action_goal".into());
        let request = AdmissionRequest::step(step, tool, Json::of(&arguments), ToolKind::Acts);
        Ok(Self { control, request })
    }

    /// Asks for the step's admission, and returns whether it was admitted.
    pub fn admit(&mut self) -> bool {
        let request = ControlInput::Source(SourceEvent::Admission(self.request.clone()));
        self.control.handle(request, Now::read()).iter().any(|effect| {
            matches!(
                effect,
                ControlEffect::Source(Instruction::Verdict { verdict: Verdict::Admit(_), .. })
            )
        })
    }
}
