//! Runs one step: builds its tool call, and tries it until it succeeds or runs out of attempts.

use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use serde_json::Value;

use super::{
    CallResult, CapabilityBinding, Environment, JsonObject, Permission, StepCall, StepFault,
    StepProgress, TokenState, ToolReply, parse_outputs,
    run::{CurrentStep, MissionExecution},
};
use crate::{
    clock::Now,
    draft::template,
    policy::ToolKind,
    protocol::{AttemptFailed, Capability, Json, Retry, StepResult, StepStatus, json, robot_id},
};

/// The backoff is limited to a week, because repeated multiplying would overflow the clock.
const MAX_BACKOFF_MS: f64 = 7.0 * 24.0 * 3_600_000.0;

impl<E: Environment> MissionExecution<'_, E> {
    pub(super) async fn step(&mut self, current: CurrentStep<'_>) -> StepResult {
        let mut result = current.result(StepStatus::Error, None);
        result.inputs = current.step.inputs.clone().unwrap_or_default();
        let registry = self.registry;
        let prepared = registry.get(&current.step.capability).and_then(|(capability, binding)| {
            let inputs = self.resolve(&result.inputs)?;
            result.inputs = Json::of(&inputs);
            Ok((self.prepare(current, &*binding, inputs)?, binding, capability.interruptible))
        });
        match prepared {
            Ok((call, binding, interruptible)) => {
                self.try_until_done(current, call, &*binding, interruptible, &mut result).await;
                let outputs = result.outputs.as_ref().map(Json::value).unwrap_or_default();
                self.outputs.insert(current.step.id.to_string(), outputs);
            }
            Err(error) => result.error = Some(format!("{error:#}")),
        }
        result.duration_ms = Now::read().mono_ms - current.began.mono_ms;
        result
    }

    fn resolve(&self, inputs: &Json) -> Result<JsonObject> {
        match template::resolve(&inputs.value(), &self.outputs)? {
            Value::Object(inputs) => Ok(inputs),
            _ => Err(eyre!("`inputs` must be an object")),
        }
    }

    fn prepare(
        &self,
        current: CurrentStep,
        binding: &dyn CapabilityBinding,
        inputs: JsonObject,
    ) -> Result<StepCall> {
        let named =
            |fields: &JsonObject| Some(robot_id(fields.get("robot_id")?.as_str()?)?.to_owned());
        let planned = named(&inputs).or_else(|| self.mission.robot_id().map(String::from));
        let mut args = binding
            .build_args(&inputs, planned.as_deref())
            .wrap_err_with(|| format!("cannot call `{}`", binding.tool()))?;
        if let (None, Some(planned)) = (named(&args), planned) {
            args.insert("robot_id".into(), planned.into());
        }
        let kind = binding.kind(&inputs);
        if kind == ToolKind::Acts {
            check_finite(&self.registry.get(&current.step.capability)?.0, &inputs)?;
        }
        Ok(StepCall {
            mission_id: self.mission_id.into(),
            step_index: current.index,
            attempt: 1,
            capability: current.step.capability.to_string(),
            tool: binding.tool().into(),
            robot_id: named(&args),
            kind,
            velocity: binding.velocity(&current.step.capability).filter(|_| kind == ToolKind::Acts),
            inputs,
            args,
        })
    }

    async fn try_until_done(
        &mut self,
        current: CurrentStep<'_>,
        mut call: StepCall,
        binding: &dyn CapabilityBinding,
        interruptible: bool,
        result: &mut StepResult,
    ) {
        let retry = &current.step.retry;
        let mut backoffs = backoffs(retry);
        while self.hold(current).await.is_none() {
            match self.environment.admit(&call).await {
                Permission::Dispatch => {}
                Permission::NotNow => continue,
                Permission::Edited(inputs) => {
                    result.inputs = Json::of(&inputs);
                    match self.prepare(current, binding, inputs) {
                        Ok(edited) => call = StepCall { attempt: call.attempt, ..edited },
                        Err(error) => return result.error = Some(format!("{error:#}")),
                    }
                    continue;
                }
            }
            result.attempts = Some(call.attempt);
            (result.outputs, result.message, result.error) = (None, None, None);
            result.picture = None;
            let error = match self.attempt(&call, interruptible).await {
                Some(Ok(ToolReply { text, outputs, is_error, picture })) => {
                    result.picture = picture.map(|(picture, _)| picture);
                    let outputs = outputs.or_else(|| binding.parse_outputs(&text));
                    result.outputs =
                        outputs.or_else(|| parse_outputs(&text)).as_ref().map(Json::of);
                    result.message = Some(text.clone());
                    if !is_error {
                        return result.status = StepStatus::Ok;
                    }
                    let is_blank = text.trim().is_empty();
                    if is_blank { "it failed without saying why".into() } else { text }
                }
                Some(Err(StepFault::Failed(cause))) => cause,
                Some(Err(StepFault::Aborted(cause))) => {
                    self.aborted = Some(cause);
                    break;
                }
                None => break,
            };
            result.error = Some(error.clone());
            // After a cancel no other attempt is due, and the step has simply failed.
            if call.attempt >= retry.max_attempts() || self.cancellation().is_some() {
                return;
            }
            self.back_off(&call, error, backoffs.next().unwrap_or_default()).await;
            call.attempt += 1;
        }
        result.status = StepStatus::Cancelled;
        result.message = self.cancellation().map(|reason| format!("cancelled: {reason}"));
    }

    /// Returns `None` if a cancel aborted the call.
    async fn attempt(&self, call: &StepCall, interruptible: bool) -> Option<CallResult> {
        let aborts =
            |signal: &TokenState| signal.token.cancelled && (interruptible || signal.abort_any);
        tokio::select! {
            biased;
            () = self.token.until(aborts) => None,
            answer = async { self.environment.dispatch(call).await } => {
                (!aborts(&self.token.read())).then_some(answer)
            }
        }
    }

    async fn back_off(&self, call: &StepCall, error: String, retry_in_ms: u64) {
        let StepCall { step_index, attempt, .. } = *call;
        let mission_id = call.mission_id.clone();
        let failed = AttemptFailed { mission_id, step_index, attempt, error, retry_in_ms };
        self.record(StepProgress::AttemptFailed(failed)).await;
        let _ =
            tokio::time::timeout(Duration::from_millis(retry_in_ms), self.token.stopped()).await;
    }
}

/// Keeps a NaN or an infinity from reaching a robot, whose server may read it as a float or as zero.
fn check_finite(capability: &Capability, inputs: &JsonObject) -> Result<()> {
    let is_text = |name: &str| {
        let field = capability.inputs.as_ref().and_then(|fields| fields.get(name));
        field.is_some_and(|field| field.kind == "string")
    };
    for (path, value) in json::leaves(&inputs.clone().into()) {
        if json::is_non_finite(value) && !is_text(&path) {
            bail!("the input `{path}` is {value}, which is no number that a robot can act on");
        }
    }
    Ok(())
}

/// The wait after each failed attempt, in milliseconds.
fn backoffs(retry: &Retry) -> impl Iterator<Item = u64> + use<> {
    let bounded = |ms: f64| ms.clamp(0.0, MAX_BACKOFF_MS);
    let multiplier = retry.backoff_multiplier.unwrap_or(1.0);
    let first = bounded(retry.backoff_ms.unwrap_or(0.0));
    std::iter::successors(Some(first), move |ms| Some(bounded((ms * multiplier).round())))
        .map(|ms| ms as u64)
}
