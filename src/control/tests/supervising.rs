//! The parts of the rig that give it a policy, and ask for and give approvals.

use super::*;

impl ControlRig {
    pub fn with_policy(text: &str) -> Self {
        let mut rig = Self::new();
        rig.load(text);
        rig
    }

    pub fn load(&mut self, text: &str) {
        let (file, policy) = ("policy.toml".into(), Policy::parse(text).unwrap().into());
        self.handle(ControlInput::Policy(enforcement::PolicyInput::Loaded { file, policy }));
    }

    /// Starts an agent's mission of two steps on `amr`, whose call has the mission's id.
    pub fn agent_mission(&mut self, id: &str) {
        let purpose = CallPurpose::StartsMission;
        let kind = RequestKind::AgentCall { call_id: id.into(), session_id: "s".into(), purpose };
        self.report(SourceEvent::Admission(AdmissionRequest { kind, ..call_request(id, "amr") }));
        self.commit_all();
        assert!(matches!(self.verdict(id), Some(Ok(_))), "{:?}", self.verdict(id));
        let mission = Mission::from_json(Json::of(&mission(&["amr", "amr"]))).unwrap();
        let started = mission_started(id.into(), mission, "agent");
        self.report(SourceEvent::MissionStarted { started, call_id: Some(id.into()) });
    }

    /// Asks about a step on `amr` with these inputs, and returns its newest verdict.
    pub fn ask_step(&mut self, mission_id: &str, inputs: Value) -> Verdict {
        let step = json!({ "mission_id": mission_id, "step_index": 0, "robot_id": "amr", "inputs": inputs });
        let (step, arguments) = (Json::of(&step).read().unwrap(), Json::of(&inputs));
        let request = AdmissionRequest::step(step, "go".into(), arguments, ToolKind::Acts);
        self.report(SourceEvent::Admission(request));
        self.newest_verdict()
    }

    pub fn newest_verdict(&self) -> Verdict {
        let mut verdicts = self.orders.iter().rev().filter_map(|order| match order {
            Instruction::Verdict { verdict, .. } => Some(verdict.clone()),
            _ => None,
        });
        verdicts.next().unwrap()
    }

    /// The newest approval record that consoles were sent.
    pub fn approval(&self) -> Approval {
        let mut records = self.events.iter().rev().filter_map(|event| match &event.body {
            Body::ApprovalUpdated(approval) => Some((**approval).clone()),
            _ => None,
        });
        records.next().unwrap()
    }

    /// Answers the newest request.
    pub fn answer_request(&mut self, method: Method, mut params: Value) -> Option<Answer> {
        params["approval_id"] = self.approval().approval_id.into();
        self.command(method, params)
    }

    pub fn notices(&self) -> Vec<(Level, String)> {
        let notices = self.events.iter().filter_map(|event| match &event.body {
            Body::Notice(notice) => Some((notice.level, notice.message.clone())),
            _ => None,
        });
        notices.collect()
    }
}
