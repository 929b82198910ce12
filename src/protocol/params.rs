//! Reads a command's params, and says which field is wrong if they are invalid.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    Action, Command, CommandLogged, Json, Method, Mission, Refusal, RefusalCode::Invalid,
    StartGuard, json::shorten_text, limits,
};

pub struct Params(indexmap::IndexMap<String, Json>);

impl Params {
    /// Params that are not a JSON object are treated as having no fields.
    pub fn new(params: Option<&Json>) -> Self {
        Self(params.and_then(|json| json.read().ok()).unwrap_or_default())
    }

    /// `operator` is the client's verified name, if it has one.
    pub fn command(&self, method: Method, operator: Option<&str>) -> Result<Command, Refusal> {
        let mut reason = self.optional("reason", "text")?;
        if let Some(reason) = &mut reason {
            // A reason that is too long is cut, because a stop must not be refused for that.
            shorten_text(reason, limits::REASON_BYTES);
        }
        let needed_as = match method {
            Method::SteerMission | Method::SteerRobot => Some("it is what the agent is told"),
            Method::OverrideLocks => Some("everyone is shown why a lock was overridden"),
            _ => None,
        };
        if let Some(why) =
            needed_as.filter(|_| reason.as_ref().is_none_or(|it| it.trim().is_empty()))
        {
            return Err(Invalid.because(format!("`reason` is missing: {why}")));
        }
        Ok(Command {
            command_id: self.id("command_id")?,
            by: self.by(operator)?,
            verified: operator.is_some(),
            claimed_by: operator.and_then(|_| self.id("by").ok()),
            reason,
            action: self.action(method)?,
            guard: if method.is_stop() { None } else { Some(self.guard()?) },
        })
    }

    /// Makes a journal entry for an invalid command, from whichever of its fields can be read.
    pub fn log_entry(&self, method: Method, operator: Option<&str>) -> CommandLogged {
        CommandLogged {
            command_id: self.id("command_id").unwrap_or_else(|_| super::new_id("cmd")),
            method: method.name().into(),
            target: self.action(method).ok().and_then(|action| action.target()),
            by: self.by(operator).unwrap_or_else(|_| "unknown".into()),
            verified: operator.is_some(),
            reason: self.id("reason").ok(),
            ..CommandLogged::default()
        }
    }

    fn by(&self, operator: Option<&str>) -> Result<String, Refusal> {
        operator.map_or_else(|| self.id("by"), |name| Ok(name.into()))
    }

    fn action(&self, method: Method) -> Result<Action, Refusal> {
        let mission_id = || self.id("mission_id");
        let robot_id = || self.id("robot_id").map(|id| id.trim().to_owned());
        let objective_id = || self.id("objective_id");
        let approval_id = || self.id("approval_id");
        let list = self.optional("list", "true or false") == Ok(Some(true));
        Ok(match method {
            Method::PauseMission => Action::PauseMission { mission_id: mission_id()? },
            Method::CancelMission => Action::CancelMission { mission_id: mission_id()? },
            Method::ResumeMission => Action::ResumeMission { mission_id: mission_id()? },
            Method::RunMission => Action::RunMission {
                mission: self.mission()?.ok_or_else(|| missing("mission"))?,
                rerun_of: self.optional_text("rerun_of", limits::ID_BYTES)?,
            },
            Method::HaltRobot => Action::HaltRobot { robot_id: robot_id()? },
            Method::ReleaseRobot => Action::ReleaseRobot { robot_id: robot_id()? },
            Method::LockRobot => Action::LockRobot { robot_id: robot_id()? },
            Method::UnlockRobot => Action::UnlockRobot { robot_id: robot_id()? },
            Method::OverrideLocks => Action::OverrideLocks { robot_id: robot_id()? },
            Method::HaltFleet => Action::HaltFleet { list },
            Method::ReleaseFleet => Action::ReleaseFleet { list },
            Method::PauseObjective => Action::PauseObjective { objective_id: objective_id()? },
            Method::CancelObjective => Action::CancelObjective { objective_id: objective_id()? },
            Method::ResumeObjective => Action::ResumeObjective {
                objective_id: objective_id()?,
                max_rounds: self.max_rounds()?,
            },
            Method::CreateObjective => Action::CreateObjective {
                objective: self.text("objective", limits::REASON_BYTES)?,
                max_rounds: self.max_rounds()?.ok_or_else(|| missing("max_rounds"))?,
                mission: self.mission()?,
                until: self.optional_text("until", limits::REASON_BYTES)?,
            },
            Method::Approve => Action::Approve {
                approval_id: approval_id()?,
                rest_of_mission: self.optional("rest_of_mission", "true or false")? == Some(true),
                inputs: self.inputs()?,
            },
            Method::Deny => Action::Deny { approval_id: approval_id()? },
            Method::RequireApproval => Action::RequireApproval {},
            Method::WaiveApproval => Action::WaiveApproval {},
            Method::StepMission => Action::StepMission { mission_id: mission_id()? },
            Method::SteerMission => Action::SteerMission { mission_id: mission_id()? },
            Method::SteerRobot => Action::SteerRobot { robot_id: robot_id()? },
            Method::Acknowledge => Action::Acknowledge { key: self.id("key")? },
            Method::LeaveNote => {
                self.text("reason", limits::NOTE_BYTES)?;
                Action::LeaveNote {}
            }
        })
    }

    fn guard(&self) -> Result<StartGuard, Refusal> {
        let expiry: f64 = self.required("expires_at_uptime_ms", "a number")?;
        Ok(StartGuard {
            seen: self.required("seen", "an object with `stream` and `seq`")?,
            expires_at_uptime_ms: expiry as u64,
        })
    }

    fn mission(&self) -> Result<Option<Mission>, Refusal> {
        if self.0.get("mission").is_some_and(|json| json.text().len() > limits::MISSION_BYTES) {
            return Err(Invalid.because("the mission is over the limit of 1 MiB"));
        }
        self.optional("mission", "an object with a `steps` array")
    }

    fn inputs(&self) -> Result<Option<Json>, Refusal> {
        let inputs = self.optional::<Map<String, Value>>("inputs", "an object")?;
        match inputs.as_ref().map(Json::of) {
            Some(json) if json.text().len() > limits::APPROVAL_INPUT_BYTES => {
                Err(Invalid.because("`inputs` is over the limit of 16 KiB"))
            }
            inputs => Ok(inputs),
        }
    }

    fn max_rounds(&self) -> Result<Option<u64>, Refusal> {
        const EXPECTED: &str = "a whole number of 1 or more";
        let Some(number) = self.optional::<Value>("max_rounds", EXPECTED)? else {
            return Ok(None);
        };
        match number.as_f64() {
            Some(n) if n.fract() == 0.0 && (1.0..2_f64.powi(53)).contains(&n) => Ok(Some(n as u64)),
            _ => Err(Invalid.because(format!("`max_rounds` must be {EXPECTED}"))),
        }
    }

    fn id(&self, name: &str) -> Result<String, Refusal> {
        self.text(name, limits::ID_BYTES)
    }

    fn text(&self, name: &str, limit: usize) -> Result<String, Refusal> {
        self.optional_text(name, limit)?.ok_or_else(|| missing(name))
    }

    fn optional_text(&self, name: &str, limit: usize) -> Result<Option<String>, Refusal> {
        match self.optional::<String>(name, "text")? {
            Some(text) if text.trim().is_empty() => {
                Err(Invalid.because(format!("`{name}` is empty")))
            }
            Some(text) if text.len() > limit => {
                Err(Invalid.because(format!("`{name}` is over the limit of {limit} bytes")))
            }
            text => Ok(text),
        }
    }

    fn required<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<T, Refusal> {
        self.optional(name, expected)?.ok_or_else(|| missing(name))
    }

    fn optional<T: DeserializeOwned>(
        &self,
        name: &str,
        expected: &str,
    ) -> Result<Option<T>, Refusal> {
        let read = self.0.get(name).map_or(Ok(None), Json::read);
        read.map_err(|_| Invalid.because(format!("`{name}` must be {expected}")))
    }
}

fn missing(name: &str) -> Refusal {
    Invalid.because(format!("`{name}` is missing"))
}
