//! Checks each dispatch to the robot that the policy asks about against what operators approved.

use std::collections::HashMap;

use super::witness::Check;
use crate::{
    control::admission::{AdmissionRequest, RequestId},
    protocol::{Approval, Json},
};

pub const ASKED_ROBOT: &str = "scout";
pub const POLICY: &str = r#"
approval_timeout_seconds = 6
[[rule]]
robots = ["scout"]
decision = "ask"
"#;

struct Permit {
    inputs: Json,
    for_the_rest: bool,
    is_used: bool,
    is_stopped: bool,
}

/// The key of each map is the id of a mission or a call.
#[derive(Default)]
pub struct ApprovalWitness {
    requests: HashMap<String, AdmissionRequest>,
    newest: String,
    /// By the id of each approval, its mission or call and the inputs that consoles were shown.
    shown: HashMap<String, (String, Json)>,
    permits: HashMap<String, Permit>,
}

impl ApprovalWitness {
    pub fn requested(&mut self, request: &AdmissionRequest) {
        let (RequestId::Step { mission_id: id } | RequestId::AgentCall { call_id: id }) =
            request.id();
        self.requests.insert(id.clone(), request.clone());
        self.newest = id;
    }

    pub fn shown(&mut self, approval: &Approval) {
        let shown = (self.newest.clone(), approval.inputs.clone());
        self.shown.entry(approval.approval_id.clone()).or_insert(shown);
    }

    /// Returns false if this request had been approved before.
    pub fn approved(&mut self, approval_id: &str, edit: Option<&Json>, for_the_rest: bool) -> bool {
        let Some((id, shown)) = self.shown.remove(approval_id) else { return false };
        let inputs = edit.cloned().unwrap_or(shown);
        self.permits.insert(id, Permit { inputs, for_the_rest, is_used: false, is_stopped: false });
        true
    }

    /// `target` is the id of a robot or of a mission.
    pub fn stopped(&mut self, target: &str) {
        for (id, permit) in &mut self.permits {
            permit.is_stopped |= id == target || target == ASKED_ROBOT;
        }
    }

    pub fn dispatched(&mut self, id: &str) -> Result<bool, Check> {
        let request = &self.requests[id];
        if request.robots != [ASKED_ROBOT] || !request.reaches_a_robot() {
            return Ok(false);
        }
        let permit = self.permits.get_mut(id).ok_or(Check::NoDispatchWithoutApproval)?;
        match std::mem::replace(&mut permit.is_used, true) {
            true if permit.for_the_rest => Ok(false),
            true => Err(Check::OneDispatchForOneApproval),
            false if permit.inputs != *request.inputs() => Err(Check::OnlyShownInputsAreDispatched),
            false if permit.is_stopped => Err(Check::NoApprovalOutlivesAStop),
            false => Ok(true),
        }
    }
}
