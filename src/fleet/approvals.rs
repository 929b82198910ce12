//! The requests that wait for approval, and what is known of each runner's policy.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::{Fleet, RobotView, RunnerView, Stamped, words};
use crate::{
    clock::Now,
    policy::Policy,
    protocol::{Approval, ApprovalState, PolicyUpdated},
};

const MAX_REQUESTS: usize = 2_000;

#[derive(Clone, Debug, Default)]
pub struct ApprovalRecord {
    /// The key is the `seq` of the request, so the oldest comes first.
    waiting: BTreeMap<u64, Approval>,
    /// Recent requests that have ended, by id. They keep a late event from reopening one.
    ended: IndexMap<String, Approval>,
    policy: Option<Stamped<(PolicyUpdated, Option<Policy>)>>,
}

impl ApprovalRecord {
    /// A request that is known only from history is not waiting, or the present would have it.
    pub(super) fn apply(&mut self, seq: u64, approval: Approval, present: bool) {
        if approval.state != ApprovalState::Waiting {
            self.waiting.retain(|_, waiting| waiting.approval_id != approval.approval_id);
            self.ended.insert(approval.approval_id.clone(), approval.outline());
        } else if present && !self.ended.contains_key(&approval.approval_id) {
            self.waiting.insert(seq, approval);
        }
        if self.waiting.len() > MAX_REQUESTS {
            self.waiting.pop_first();
        }
        if self.ended.len() > MAX_REQUESTS {
            self.ended.drain(..MAX_REQUESTS / 4);
        }
    }

    pub(super) fn apply_policy(&mut self, updated: Stamped<PolicyUpdated>) {
        let Stamped { seq, at, value } = updated;
        // A newer runner's policy may have rules that this version cannot apply.
        let policy = value.rules.as_ref().and_then(|rules| rules.read().ok());
        Stamped { seq, at, value: (value, policy) }.store_if_newer(&mut self.policy);
    }

    pub(super) fn policy_seq(&self) -> u64 {
        self.policy.as_ref().map_or(0, |policy| policy.seq)
    }

    /// Finds a request, waiting or ended. An ended one has lost its inputs.
    pub fn get(&self, approval_id: &str) -> Option<&Approval> {
        let waiting = || self.waiting.values().find(|it| it.approval_id == approval_id);
        self.ended.get(approval_id).or_else(waiting)
    }
}

impl RunnerView {
    /// Lists the waiting requests, oldest first, each with its `seq`.
    pub fn waiting_approvals(&self) -> impl Iterator<Item = (u64, &Approval)> {
        let waiting = self.record.approvals.waiting.iter().filter(|_| !self.has_exited());
        waiting.map(|(seq, approval)| (*seq, approval))
    }

    pub fn approval_for(&self, mission_id: &str) -> Option<&Approval> {
        let mut waiting = self.waiting_approvals().map(|(_, approval)| approval);
        waiting.find(|approval| approval.mission_id.as_deref() == Some(mission_id))
    }

    pub fn ms_left(&self, approval: &Approval, now: Now) -> u64 {
        (approval.expires_at - self.clock(now)).max(0) as u64
    }

    pub fn policy_state(&self) -> Option<&PolicyUpdated> {
        self.record.approvals.policy.as_ref().filter(|_| !self.has_exited()).map(|it| &it.value.0)
    }

    pub fn policy(&self) -> Option<&Policy> {
        self.record.approvals.policy.as_ref()?.value.1.as_ref()
    }

    pub fn is_asking(&self) -> bool {
        self.policy_state().is_some_and(|state| state.asking.is_some())
    }

    /// Short words for what limits the runner, such as `asks first` and `policy`.
    pub fn limit_words(&self) -> Vec<&'static str> {
        let Some(state) = self.policy_state() else { return Vec::new() };
        let policy = match (&state.fault, self.policy()) {
            (Some(_), _) => "OLD POLICY",
            (_, Some(policy)) if policy.dry_run => "dry run",
            _ => "policy",
        };
        let policy = state.file.as_ref().map(|_| policy);
        self.is_asking().then_some("asks first").into_iter().chain(policy).collect()
    }
}

impl<'a> RobotView<'a> {
    pub fn waiting_approvals(&self) -> impl Iterator<Item = (&'a RunnerView, &'a Approval)> {
        let all = self.runners().flat_map(|it| it.waiting_approvals().map(move |(_, a)| (it, a)));
        all.filter(|(_, approval)| approval.robot_id == self.id)
    }
}

impl Fleet {
    /// Lists every waiting request, with the one that lapses first at the front.
    pub fn waiting_approvals(&self, now: Now) -> Vec<(&RunnerView, &Approval)> {
        let all = self.runners().flat_map(|it| it.waiting_approvals().map(move |(_, a)| (it, a)));
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|(runner, approval)| runner.ms_left(approval, now));
        all
    }
}

impl Approval {
    /// The request without its larger fields, for keeping after it has ended.
    pub(super) fn outline(self) -> Self {
        Self { inputs: Default::default(), steps_to_come: Vec::new(), ..self }
    }

    /// Such as `amr asks to drive to (9, 1)`.
    pub fn question(&self) -> String {
        let robot = Some(&*self.robot_id).filter(|id| !id.is_empty());
        format!("{} asks to {}", robot.unwrap_or("an unnamed robot"), self.summary)
    }

    /// The question, and what has become of it.
    pub fn line(&self) -> String {
        if self.state == ApprovalState::Waiting {
            return self.question();
        }
        let by = self.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        let edited = if self.edited { ", as edited" } else { "" };
        let rest = if self.rest_of_mission { ", with the rest of its mission" } else { "" };
        let (state, why) = (self.state.word(), words::because(self.reason.as_deref()));
        format!("{}: {state}{by}{edited}{rest}{why}", self.question())
    }
}
