//! Reads the operations of the rosbridge protocol, says what each can do to a robot, and words
//! the refusal of one.

use serde_json::{Value, json};

use crate::{
    policy::{ToolKind, is_all_zero},
    ros::{self, MotionKind, driver::RosMessage},
};

pub const PUBLISH: &str = "publish";
pub const SEND_GOAL: &str = "send_action_goal";
pub const CANCEL_GOAL: &str = "cancel_action_goal";
const CALL_SERVICE: &str = "call_service";
/// The `status` of a goal that has been aborted.
const ABORTED: u8 = 6;
/// These set up a connection, or answer what a ROS node asked, and command nothing.
const HARMLESS: [&str; 13] = [
    "action_feedback",
    "action_result",
    "advertise",
    "advertise_action",
    "advertise_service",
    "auth",
    "service_response",
    "set_level",
    "subscribe",
    "unadvertise",
    "unadvertise_action",
    "unadvertise_service",
    "unsubscribe",
];
const READING_SERVICES: [&str; 5] = [
    "/_action/get_result",
    "/describe_parameters",
    "/get_parameter_types",
    "/get_parameters",
    "/list_parameters",
];

/// One message from a rosbridge client. It is always a JSON object.
#[derive(Clone, Debug)]
pub struct Operation(Value);

/// rosbridge resolves a name without a leading slash in the root namespace.
pub fn absolute(name: &str) -> String {
    format!("/{}", name.trim().trim_start_matches('/'))
}

/// Whether a message is a Twist or a TwistStamped of zero. It must name a speed, because a bridge
/// fills in missing fields, and an empty message to another type of topic can be a command.
pub fn is_zero_twist(message: &Value) -> bool {
    twist_of(message).is_some() && is_all_zero(message)
}

/// If the message has only the fields of a velocity, says whether it is stamped.
fn twist_of(message: &Value) -> Option<bool> {
    let has_only = |value: &Value, names: [&str; 2]| {
        let fields = value.as_object().filter(|fields| !fields.is_empty());
        fields.is_some_and(|fields| fields.keys().all(|name| names.contains(&name.as_str())))
    };
    let is_twist = |value| has_only(value, ["linear", "angular"]);
    let is_stamped = has_only(message, ["header", "twist"]) && is_twist(&message["twist"]);
    (is_stamped || is_twist(message)).then_some(is_stamped)
}

pub fn service_kind(service: &str) -> ToolKind {
    let service = absolute(service);
    let of_rosapi = ["/rosapi/", "/rosapi_node/"].iter().find_map(|it| service.strip_prefix(it));
    match of_rosapi {
        // rosbridge drops a `#` and what follows it, so such a name can end in anything.
        _ if ros::namespace(&service).is_none() => ToolKind::Acts,
        Some("set_param" | "delete_param") => ToolKind::Acts,
        Some(_) => ToolKind::Reads,
        None if service.ends_with("/_action/cancel_goal") => ToolKind::Stops,
        None if READING_SERVICES.iter().any(|end| service.ends_with(end)) => ToolKind::Reads,
        None => ToolKind::Acts,
    }
}

impl Operation {
    /// Fails with the answer for the client, if reins cannot tell what the message would do.
    pub fn parse(message: &[u8]) -> Result<Self, String> {
        let fields = serde_json::from_slice(message).ok().filter(Value::is_object);
        let operation = Self(fields.unwrap_or_else(|| json!({})));
        let op = operation.op();
        if HARMLESS.contains(&op) || [PUBLISH, SEND_GOAL, CANCEL_GOAL, CALL_SERVICE].contains(&op) {
            return Ok(operation);
        }
        let cause = "Refused by reins: it relays only rosbridge's usual operations, as strict JSON and not in fragments.";
        Err(operation.refusal(cause))
    }

    pub fn op(&self) -> &str {
        self.0["op"].as_str().unwrap_or_default()
    }

    /// Its name on the timeline and in a policy's rules, if it is part of no tool's call.
    pub fn tool(&self) -> String {
        format!("rosbridge_{}", self.op())
    }

    pub fn id(&self) -> &Value {
        &self.0["id"]
    }

    /// The topic, action or service that it addresses.
    pub fn name(&self) -> String {
        let field = match self.op() {
            CALL_SERVICE => "service",
            SEND_GOAL | CANCEL_GOAL | "action_result" => "action",
            _ => "topic",
        };
        absolute(self.0[field].as_str().unwrap_or_default())
    }

    pub fn kind(&self) -> ToolKind {
        match self.op() {
            PUBLISH if is_zero_twist(&self.0["msg"]) => ToolKind::Stops,
            PUBLISH | SEND_GOAL => ToolKind::Acts,
            CANCEL_GOAL => ToolKind::Stops,
            CALL_SERVICE => service_kind(&self.name()),
            _ => ToolKind::Reads,
        }
    }

    /// What an acting operation leaves active on the robot, for a stop to end.
    pub fn motion(&self) -> Option<MotionKind> {
        match self.op() {
            SEND_GOAL => Some(MotionKind::Goal { action: self.name() }),
            PUBLISH => {
                let ending = RosMessage::Zero { is_stamped: Some(twist_of(&self.0["msg"])?) };
                Some(MotionKind::Published { topic: self.name(), ending })
            }
            _ => None,
        }
    }

    /// Its fields as the policy judges them and an operator sees them.
    pub fn arguments(&self) -> Value {
        let fields = self.0.as_object().into_iter().flatten();
        let shown = fields.filter(|(name, _)| !matches!(name.as_str(), "op" | "id"));
        Value::Object(shown.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    /// The same operation, with an operator's edit of [`Self::arguments`].
    pub fn with_arguments(&self, arguments: &Value) -> Self {
        let mut fields = arguments.as_object().cloned().unwrap_or_default();
        for kept in ["op", "id"] {
            fields.extend(self.0.get(kept).map(|value| (kept.into(), value.clone())));
        }
        Self(fields.into())
    }

    /// The bridge gets what reins has read, and not the client's text, which it might read otherwise.
    pub fn encode(&self) -> String {
        self.0.to_string()
    }

    /// The answer that makes the client's operation fail with these words.
    pub fn refusal(&self, words: &str) -> String {
        let mut answer = match self.op() {
            CALL_SERVICE => json!({ "op": "service_response", "service": self.0["service"],
                "values": words, "result": false }),
            SEND_GOAL => json!({ "op": "action_result", "action": self.0["action"],
                "values": words, "status": ABORTED, "result": false }),
            _ => json!({ "op": "status", "level": "error", "msg": words }),
        };
        if !self.id().is_null() {
            answer["id"] = self.id().clone();
        }
        answer.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(operation: Value) -> ToolKind {
        Operation::parse(operation.to_string().as_bytes()).unwrap().kind()
    }

    #[test]
    fn only_a_message_that_names_a_speed_of_zero_is_a_stop() {
        let publish = |msg| kind(json!({ "op": "publish", "topic": "/t", "msg": msg }));
        assert_eq!(publish(json!({ "linear": { "x": 0 } })), ToolKind::Stops);
        let stamped =
            json!({ "header": { "frame_id": "a" }, "twist": { "angular": { "z": 0.0 } } });
        assert_eq!(publish(stamped), ToolKind::Stops);
        for acting in [
            json!({}),
            json!({ "header": { "frame_id": "map" } }),
            json!({ "data": 0 }),
            json!({ "linear": { "x": "0.3" } }),
            json!({ "linear": { "x": 0 }, "lift": 0 }),
        ] {
            assert_eq!(publish(acting.clone()), ToolKind::Acts, "{acting}");
        }
    }

    #[test]
    fn a_service_acts_unless_it_is_known_to_read_or_cancel() {
        let call = |service| kind(json!({ "op": "call_service", "service": service }));
        assert_eq!(call("rosapi/topics"), ToolKind::Reads);
        assert_eq!(call("/amr/nav/_action/cancel_goal"), ToolKind::Stops);
        for acting in [
            "/rosapi/set_param",
            "/amr/nav/_action/send_goal",
            "/amr/rosapi/dock",
            "/dock#/get_parameters",
        ] {
            assert_eq!(call(acting), ToolKind::Acts, "{acting}");
        }
    }

    #[test]
    fn what_cannot_be_judged_is_refused() {
        let not_a_number = r#"{"op":"publish","topic":"/t","msg":{"linear":{"x":NaN}}}"#;
        for message in [not_a_number, r#"{"op":"fragment","data":"{"}"#, "[]", "{}"] {
            assert!(Operation::parse(message.as_bytes()).unwrap_err().contains("Refused by reins"));
        }
    }
}
