//! Holds the policy in force, tells consoles and the source of it, and applies it to requests.

use std::sync::Arc;

use hashlink::LruCache;
use serde_json::json;

use super::{
    Control,
    admission::{AdmissionRequest, CallPurpose},
    source::Instruction,
};
use crate::{
    draft::{self, FindingKind},
    policy::{Dispatch, Policy},
    protocol::{ASK_FLAG, Body, Json, Level, Mission, PolicyUpdated, json::shorten_text, limits},
};

/// A report is not repeated within this time, so that an agent in a loop cannot flood the log.
const REPEAT_AFTER_MS: u64 = 10_000;
const MAX_REPORTS: usize = 1_000;

#[derive(Debug)]
pub enum PolicyInput {
    Loaded {
        file: String,
        policy: Arc<Policy>,
    },
    /// The file has changed and cannot be used, for this reason.
    Broken(String),
    /// The runner was started with `--ask`.
    Ask,
}

#[derive(Debug)]
pub struct Enforced {
    pub policy: Arc<Policy>,
    /// What the consoles were last told.
    shown: PolicyUpdated,
    /// When each recent report, with its robot, was made.
    reports: LruCache<(String, String), u64>,
    /// The last warning about names that the runner does not have.
    unknown_names: Option<String>,
}

impl Default for Enforced {
    fn default() -> Self {
        let (policy, shown, unknown_names) = Default::default();
        Self { policy, shown, reports: LruCache::new(MAX_REPORTS), unknown_names }
    }
}

impl Control {
    /// An operator's `approval/require` outlasts a restart, so that an agent cannot shake it off.
    pub(super) fn recover_policy(&mut self, last: Option<PolicyUpdated>) {
        if let Some(last) = last.filter(|last| *last != PolicyUpdated::default()) {
            self.enforced.shown.asking = last.asking.filter(|by| by != ASK_FLAG);
            self.publish_policy();
        }
    }

    pub(super) fn policy_input(&mut self, input: PolicyInput) {
        let shown = &mut self.enforced.shown;
        match input {
            PolicyInput::Loaded { file, policy } => {
                (shown.file, shown.rules, shown.fault) =
                    (Some(file), Some(Json::of(&policy)), None);
                if policy.dry_run != self.enforced.policy.dry_run {
                    self.watchdog.forget_breaches();
                }
                self.enforced.policy = policy;
                self.approvals.are_in_doubt = true;
            }
            PolicyInput::Broken(mut cause) => {
                shorten_text(&mut cause, limits::REASON_BYTES);
                shown.fault = Some(cause.clone());
                self.page(None, None, format!("the old policy stays in force: {cause}"));
            }
            PolicyInput::Ask => _ = shown.asking.get_or_insert(ASK_FLAG.into()),
        }
        self.publish_policy();
        self.check_policy_names();
    }

    /// Turns asking on for the operator `by`, or off. Returns whether that changed anything.
    pub(super) fn set_asking(&mut self, by: Option<&str>) -> bool {
        let mut changed = self.enforced.shown.asking.is_some() != by.is_some();
        if by.is_some() {
            self.approvals.revoke_grants();
            for running in self.missions.values_mut() {
                changed |= std::mem::take(&mut running.is_approved);
            }
        }
        if changed {
            self.enforced.shown.asking = by.map(String::from);
            self.publish_policy();
        }
        changed
    }

    fn publish_policy(&mut self) {
        let (policy, shown) = (self.enforced.policy.clone(), self.enforced.shown.clone());
        self.instruct(Instruction::Policy { policy, is_asking: shown.asking.is_some() });
        self.emit(Body::PolicyUpdated(shown));
    }

    /// Warns of a name that may be mistyped, since its rule or zone would silently never apply.
    pub(super) fn check_policy_names(&mut self) {
        let robots = self.robots.is_listed().then(|| self.robots.ids());
        let (policy, capabilities) = (&self.enforced.policy, self.capabilities.as_deref());
        let unknown = draft::policy_warnings(policy, robots.as_deref(), capabilities);
        let warning = unknown.into_iter().next();
        if std::mem::replace(&mut self.enforced.unknown_names, warning.clone()) != warning {
            warning.into_iter().for_each(|warning| self.notify(Level::Warning, warning));
        }
    }

    /// Calls `read` with the request as the policy sees it.
    pub(super) fn with_dispatch<T>(
        &self,
        request: &AdmissionRequest,
        read: impl FnOnce(Dispatch) -> T,
    ) -> T {
        let step = request.as_step();
        let planned = step
            .and_then(|it| self.missions.get(&it.mission_id)?.mission.steps().get(it.step_index));
        let (inputs, arguments) = (step.map(|it| it.inputs.value()), request.arguments.value());
        let is_known = |id: &&String| self.robots.has(id) || self.robots.takes_any_id;
        let robot_id = request.robots.first().filter(is_known).map_or("", String::as_str);
        let profile = &self.identity.profile;
        read(Dispatch {
            capability: planned.map(|step| &*step.capability),
            tool: Some(&request.tool),
            robot_id,
            kind: request.tool_kind,
            sets_velocity: request.sets_velocity,
            inputs: inputs.as_ref(),
            arguments: Some(&arguments),
            is_planned: false,
            telemetry: self.telemetry.get(robot_id),
            now: self.now.wall_ms,
            cannot_stop: !(profile.has_stop_sequence || profile.has_relay),
        })
    }

    /// Fails with the words for the agent. Otherwise says why the policy asks, if it does.
    pub(super) fn judge(&mut self, request: &AdmissionRequest) -> Result<Option<String>, String> {
        if self.enforced.shown.file.is_none() {
            return Ok(None);
        }
        let policy = self.enforced.policy.clone();
        let robot_id = request.robots.first().cloned().unwrap_or_default();
        let (judged, doubt) = match request.purpose() {
            Some(CallPurpose::StartsMission) => (self.judge_plan(request).map(|()| None), None),
            Some(CallPurpose::Resumes(_)) => return Ok(None),
            _ => self.with_dispatch(request, |dispatch| {
                (policy.judge(&dispatch), policy.unjudged_velocity(&dispatch))
            }),
        };
        let asked = |control: &Self| match request.reaches_a_robot() {
            true => control.with_dispatch(request, |dispatch| dispatch.summary()),
            false => "run a mission".into(),
        };
        match judged {
            Err(fault) if policy.dry_run => {
                let report = format!("dry run: would refuse to {}: {fault}", asked(self));
                self.report(&robot_id, Level::Warning, report);
            }
            Err(fault) => {
                self.report(
                    &robot_id,
                    Level::Warning,
                    format!("refused to {}: {fault}", asked(self)),
                );
                let step = request.as_step().map(|it| format!("step {}: ", it.step_index + 1));
                let step = step.unwrap_or_default();
                return Err(format!("Refused by the policy, and not run: {step}{fault}."));
            }
            Ok(Some(rule)) if !policy.dry_run => {
                return Ok(Some(format!("the policy's {rule} asks")));
            }
            Ok(Some(rule)) => {
                let report = format!("dry run: {rule} would ask whether to {}", asked(self));
                self.report(&robot_id, Level::Warning, report);
            }
            Ok(None) => {}
        }
        doubt.into_iter().for_each(|cause| self.warn_of_unjudged_zones(&robot_id, cause));
        Ok(None)
    }

    /// Refuses a mission whole, so that it does not run until it reaches the step that must fail.
    fn judge_plan(&self, request: &AdmissionRequest) -> Result<(), String> {
        let plan = Mission::from_json(Json::of(&request.arguments.value()["mission"]));
        let policy = &self.enforced.policy;
        let faults =
            plan.iter().flat_map(|plan| policy.judge_plan(plan, &self.robots.default_id()));
        let mut faults = faults.map(|(index, fault)| format!("step {}: {fault}", index + 1));
        faults.next().map_or(Ok(()), Err)
    }

    /// Says why an operator's edit could not run, as far as that is known before it is sent.
    pub(super) fn check_edit(&self, request: &AdmissionRequest, edit: &Json) -> Result<(), String> {
        let policy = &self.enforced.policy;
        self.with_edit(request, edit, |dispatch| {
            if !policy.dry_run {
                policy.judge(&dispatch)?;
            }
            let Some(capability) = dispatch.capability else { return Ok(()) };
            let plan =
                json!({ "steps": [{ "id": "edited", "capability": capability, "inputs": edit }] });
            let findings = Mission::from_json(Json::of(&plan)).map(|plan| self.lint(&plan));
            let mut faults = findings.into_iter().flatten();
            faults.find(|it| it.kind != FindingKind::Policy).map_or(Ok(()), |it| Err(it.message))
        })
    }

    pub(super) fn summary_of_edit(&self, request: &AdmissionRequest, edit: &Json) -> String {
        self.with_edit(request, edit, |dispatch| dispatch.summary())
    }

    /// Only the source can build the tool's arguments from a step's edited inputs.
    fn with_edit<T>(
        &self,
        request: &AdmissionRequest,
        edit: &Json,
        read: impl FnOnce(Dispatch) -> T,
    ) -> T {
        let (edit, is_planned) = (edit.value(), request.as_step().is_some());
        self.with_dispatch(request, |dispatch| {
            read(Dispatch { inputs: Some(&edit), arguments: None, is_planned, ..dispatch })
        })
    }

    /// Says why this request waits even if no rule of the policy asks for that.
    pub(super) fn standing_reason_to_ask(&mut self, request: &AdmissionRequest) -> Option<String> {
        let running = request.as_step().and_then(|step| self.missions.get(&step.mission_id));
        let by_agent = running.is_none_or(|it| it.by_agent);
        // Where no agent is attached, one can start work only as an operator does.
        let asking = self.enforced.shown.asking.as_deref();
        match asking.filter(|_| by_agent || !self.identity.profile.has_agent) {
            Some(ASK_FLAG) => return Some("the runner was started with --ask".into()),
            Some(by) => return Some(format!("{by} turned asking on")),
            None => {}
        }
        let since_mono_ms = self.unattended_since_mono_ms()?;
        let is_new = running.is_none_or(|it| {
            (it.by_agent || it.objective_id.is_some()) && it.began_mono_ms >= since_mono_ms
        });
        let cause = is_new.then_some("no console was connected")?;
        if self.enforced.policy.dry_run {
            let robot_id = request.robots.first().cloned().unwrap_or_default();
            self.report(&robot_id, Level::Warning, format!("dry run: would hold work, as {cause}"));
            return None;
        }
        Some(cause.into())
    }

    /// Sends a notice about a robot, unless the same one has just been sent.
    pub(super) fn report(&mut self, robot_id: &str, level: Level, mut message: String) {
        shorten_text(&mut message, limits::REASON_BYTES);
        let robot_id = if self.robots.has(robot_id) { robot_id } else { "" };
        let (key, now) = ((robot_id.to_owned(), message.clone()), self.now.mono_ms);
        if self.enforced.reports.get(&key).is_some_and(|at| now < at + REPEAT_AFTER_MS) {
            return;
        }
        self.enforced.reports.insert(key, now);
        match robot_id {
            "" => self.notify(level, message),
            _ => self.notify_of_robot(robot_id, level, message),
        }
    }
}
