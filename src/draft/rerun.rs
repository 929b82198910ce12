//! Cuts a mission down to its later steps for a rerun, filling in the earlier steps' outputs.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Outputs,
    suggest::{hint, quoted},
    template::{self, Reference, Unresolved},
};
use crate::protocol::{Json, Mission, StepStatus, limits};

/// The outputs that the steps of an earlier run produced.
#[derive(Clone, Debug, Default)]
pub struct RecordedOutputs {
    outputs: Outputs,
    failed: HashSet<String>,
    truncated: HashSet<String>,
    unloaded: HashSet<String>,
}

impl RecordedOutputs {
    /// Adds one step's result. Call it in step order, since a repeated id replaces the earlier one.
    pub fn add(&mut self, id: &str, status: StepStatus, outputs: Option<&Json>, truncated: bool) {
        if !matches!(status, StepStatus::Ok | StepStatus::Error) {
            return;
        }
        self.unloaded.remove(id);
        self.outputs.insert(id.into(), outputs.map(Json::value).unwrap_or_default());
        for (set, is_member) in
            [(&mut self.failed, status == StepStatus::Error), (&mut self.truncated, truncated)]
        {
            if is_member {
                set.insert(id.into())
            } else {
                set.remove(id)
            };
        }
    }

    /// Notes that step `id` has large outputs which have not been fetched from the runner.
    pub fn note_unloaded(&mut self, id: &str) {
        self.unloaded.insert(id.into());
    }

    /// Returns the outputs for [`super::LintContext::recorded`]. A failed or incomplete result
    /// would make good templates look wrong, so those are left out.
    pub fn for_lint(&self) -> Outputs {
        let whole = |id: &String| {
            [&self.failed, &self.truncated, &self.unloaded].iter().all(|set| !set.contains(id))
        };
        let kept = self.outputs.iter().filter(|(id, outputs)| whole(id) && outputs.is_object());
        kept.map(|(id, outputs)| (id.clone(), outputs.clone())).collect()
    }

    fn look_up(&self, reference: &Reference) -> Result<&Value, Unresolved> {
        if self.truncated.contains(&reference.step) {
            let step = quoted(&reference.step);
            return Err(reference.unresolved(format!("the record of step {step} was truncated")));
        }
        if self.unloaded.contains(&reference.step) {
            let step = quoted(&reference.step);
            return Err(
                reference.unresolved(format!("the outputs of step {step} have not loaded yet"))
            );
        }
        reference.look_up(&self.outputs)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RerunError {
    #[error("the mission has no step {0}")]
    NoSuchStep(String),
    #[error("several steps have the id {0}; give the step's number instead")]
    Ambiguous(String),
    #[error("{0}. Rerun from step `{step}`, or write the value in", step = .0.reference.step)]
    Unresolved(#[from] Unresolved),
    #[error(
        "a recorded output that step {0} uses would be read as a template. \
         Rerun from an earlier step, or write the value in"
    )]
    BecomesTemplate(usize),
    #[error("with the recorded outputs written in, the mission is over the limit of 1 MiB")]
    TooLarge,
}

/// Finds the index of the step that a person named, by its id or else by its number from 1.
pub fn find_step(mission: &Mission, name: &str) -> Result<usize, RerunError> {
    let ids = || mission.steps().iter().map(|step| step.id.as_str());
    let mut named = ids().enumerate().filter(|&(_, id)| id == name);
    match (named.next(), named.next(), name.parse::<usize>()) {
        (Some((index, _)), None, _) => Ok(index),
        (Some(_), Some(_), _) => Err(RerunError::Ambiguous(quoted(name))),
        (_, _, Ok(number)) if (1..=mission.steps().len()).contains(&number) => Ok(number - 1),
        _ => Err(RerunError::NoSuchStep(quoted(name) + &hint(name, ids()))),
    }
}

/// Drops the steps before the index `first`, and replaces each template that names a dropped step
/// with the recorded output. Everything else is kept as it is, in order.
pub fn from_step(
    mission: &Mission,
    first: usize,
    recorded: &RecordedOutputs,
) -> Result<Mission, RerunError> {
    if first == 0 {
        return Ok(mission.clone());
    }
    let mut plan = mission.json().value();
    let steps = plan.get_mut("steps").and_then(Value::as_array_mut);
    let Some(steps) = steps.filter(|steps| first < steps.len()) else {
        return Err(RerunError::NoSuchStep(first.saturating_add(1).to_string()));
    };
    let ids = || mission.steps().iter().map(|step| step.id.as_str());
    let mut dropped: HashSet<_> = ids().take(first).collect();
    let mut bytes = 0;
    for (index, (step, id)) in steps.iter_mut().zip(ids()).enumerate().skip(first) {
        if let Some(inputs) = step.get_mut("inputs") {
            let is_dropped = |reference: &Reference| dropped.contains(reference.step.as_str());
            let mut remaining = template::references(inputs);
            remaining.retain(|reference| !is_dropped(reference));
            *inputs = template::substitute(inputs, |reference| {
                is_dropped(reference).then(|| recorded.look_up(reference)).transpose()
            })?;
            if template::references(inputs) != remaining {
                return Err(RerunError::BecomesTemplate(index + 1));
            }
            bytes += inputs.to_string().len();
            if bytes > limits::MISSION_BYTES {
                return Err(RerunError::TooLarge);
            }
        }
        // If a dropped step had the same id, later templates refer to this step instead.
        dropped.remove(id);
    }
    steps.drain(..first);
    let json = Some(Json::of(&plan)).filter(|json| json.text().len() <= limits::MISSION_BYTES);
    json.and_then(|json| Mission::from_json(json).ok()).ok_or(RerunError::TooLarge)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::draft::parse;

    fn mission() -> Mission {
        let plan = json!({"z": 1, "steps": [
            {"id": "shelf"},
            {"id": "pick", "note": "{{shelf.outputs.x}}", "inputs": {"x": "{{shelf.outputs.x}}"}},
            {"id": "home", "inputs": {"say": "{{shelf.outputs.x}} {{pick.outputs.held}}"}},
        ], "a": 2});
        parse(&plan.to_string()).unwrap()
    }

    fn recorded(outputs: Value, truncated: bool) -> RecordedOutputs {
        let mut recorded = RecordedOutputs::default();
        recorded.add("shelf", StepStatus::Ok, Some(&Json::of(&outputs)), truncated);
        recorded.add("pick", StepStatus::Error, Some(&Json::of(&json!({"held": "old"}))), false);
        recorded
    }

    #[test]
    fn dropped_steps_are_written_in_and_the_rest_is_untouched() {
        let rerun = from_step(&mission(), 1, &recorded(json!({"x": 4}), false)).unwrap();
        let expected = json!({"z": 1, "steps": [
            {"id": "pick", "note": "{{shelf.outputs.x}}", "inputs": {"x": 4}},
            {"id": "home", "inputs": {"say": "4 {{pick.outputs.held}}"}},
        ], "a": 2});
        assert_eq!(rerun.json().text(), expected.to_string());
    }

    #[test]
    fn doubtful_outputs_are_never_built_on() {
        for (recorded, cause) in [
            (recorded(json!({"x": 4}), true), "was truncated. Rerun from step `shelf`"),
            (recorded(json!({"y": 4}), false), "gave no output `x`"),
            (RecordedOutputs::default(), "gave no outputs"),
            (recorded(json!({"x": "{{pick.outputs.held}}"}), false), "read as a template"),
        ] {
            let error = from_step(&mission(), 1, &recorded).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn only_whole_successes_inform_the_lint() {
        let known = recorded(json!({"x": 4}), false).for_lint();
        assert_eq!(known, Outputs::from([("shelf".into(), json!({"x": 4}))]));
        assert!(recorded(json!({"x": 4}), true).for_lint().is_empty());
    }

    #[test]
    fn a_step_is_found_by_id_or_number() {
        assert_eq!(find_step(&mission(), "pick"), Ok(1));
        assert_eq!(find_step(&mission(), "3"), Ok(2));
        assert!(find_step(&mission(), "0").is_err());
        let error = find_step(&mission(), "pikc").unwrap_err().to_string();
        assert_eq!(error, "the mission has no step `pikc`; did you mean `pick`?");
    }
}
