//! Translates the driver's commands and events to and from rosbridge's protocol. No I/O.

use std::collections::HashMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tokio_tungstenite::tungstenite::Message as Frame;

use crate::ros::{
    driver::{DriverCommand, DriverEvent, RosMessage},
    messages::{
        BatteryState, CancelGoal, GoalStatusArray, OdometryMessage, StringMessage, Twist,
        TwistStamped, choose_map,
    },
};

const STATUS: &str = "/_action/status";
const FEEDBACK: &str = "/_action/feedback";
const CANCEL: &str = "/_action/cancel_goal";
/// rosapi lists actions through this service and hides their topics. Other bridges list the topics.
const ACTION_SERVERS: &str = "/rosapi/action_servers";
const TOPICS: &str = "/rosapi/topics";
const BATTERY_EVERY_MS: u64 = 2_000;

enum WatchedTopic {
    Odometry,
    Battery,
    Goals { action: String },
}

#[derive(Default)]
pub struct Codec {
    subscriptions: HashMap<String, WatchedTopic>,
    /// For each advertised topic, whether its type is `TwistStamped`, if that is known.
    velocity_types: HashMap<String, Option<bool>>,
    last_call: u64,
    /// The topic of the occupancy grid, from the last listing that had one.
    pub map_topic: Option<String>,
}

#[derive(Deserialize)]
struct Operation<'a> {
    op: String,
    #[serde(default)]
    topic: String,
    #[serde(default)]
    service: String,
    #[serde(default)]
    result: bool,
    #[serde(borrow, alias = "values")]
    msg: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RosapiListing {
    topics: Vec<String>,
    types: Vec<String>,
    action_servers: Option<Vec<String>>,
}

impl Codec {
    pub fn encode(&mut self, command: DriverCommand) -> Vec<Frame> {
        let operations = match command {
            DriverCommand::Connect | DriverCommand::Disconnect => Vec::new(),
            // A ping works as a probe, as the bridge sends the pong in order with its messages.
            DriverCommand::Probe(number) => {
                return vec![Frame::Ping(number.to_be_bytes().to_vec().into())];
            }
            DriverCommand::ListActions => {
                vec![self.call(ACTION_SERVERS, json!({})), self.call(TOPICS, json!({}))]
            }
            DriverCommand::WatchOdometry { topic, period_ms } => {
                let kind = "nav_msgs/msg/Odometry";
                vec![self.subscribe(topic, kind, period_ms, WatchedTopic::Odometry)]
            }
            DriverCommand::WatchBattery { topic } => {
                let kind = "sensor_msgs/msg/BatteryState";
                vec![self.subscribe(topic, kind, BATTERY_EVERY_MS, WatchedTopic::Battery)]
            }
            DriverCommand::WatchGoals { action } => {
                let topic = format!("{action}{STATUS}");
                // Only a new subscription is sent the latest status, so end any old one.
                let again = self.subscriptions.contains_key(&topic);
                let end =
                    again.then(|| json!({ "op": "unsubscribe", "id": topic, "topic": topic }));
                let kind = "action_msgs/msg/GoalStatusArray";
                let start = self.subscribe(topic, kind, 0, WatchedTopic::Goals { action });
                end.into_iter().chain([start]).collect()
            }
            DriverCommand::Advertise { topic } => {
                self.velocity_types.entry(topic).or_default();
                Vec::new()
            }
            DriverCommand::Cancel { action, goal } => {
                let args = goal.map_or(json!({}), |_| json!(CancelGoal::new(goal)));
                vec![self.call(&format!("{action}{CANCEL}"), args)]
            }
            DriverCommand::Publish { topic, message, stamp_ns } => {
                // Without `type`, the bridge uses the topic's own. A wrong one breaks the topic.
                let publish = |msg| json!({ "op": "publish", "topic": topic, "msg": msg });
                self.forms(&topic, message, stamp_ns).into_iter().map(publish).collect()
            }
        };
        operations.into_iter().map(|operation| operation.to_string().into()).collect()
    }

    /// If the topic's type is unknown, a zero is sent in both types, and the bridge rejects one.
    fn forms(&self, topic: &str, message: RosMessage, stamp_ns: i64) -> Vec<Value> {
        let (plain, stamped) = (json!(Twist::default()), json!(TwistStamped::zero(stamp_ns)));
        match message {
            RosMessage::Text(data) => vec![json!(StringMessage { data })],
            RosMessage::Zero { is_stamped } => {
                match self.velocity_types.get(topic).copied().flatten().or(is_stamped) {
                    Some(true) => vec![stamped],
                    Some(false) => vec![plain],
                    None => vec![plain, stamped],
                }
            }
        }
    }

    /// The call has no `type`, so that the bridge fails it at once if the service does not exist.
    fn call(&mut self, service: &str, args: Value) -> Value {
        self.last_call += 1;
        json!({ "op": "call_service", "id": format!("reins-{}", self.last_call), "service": service, "args": args })
    }

    fn subscribe(
        &mut self,
        topic: String,
        kind: &str,
        period_ms: u64,
        subscription: WatchedTopic,
    ) -> Value {
        // With a queue of one, a throttled topic delivers its newest message and drops the others.
        let operation = json!({ "op": "subscribe", "id": topic, "topic": topic, "type": kind,
            "throttle_rate": period_ms, "queue_length": u8::from(period_ms > 0) });
        self.subscriptions.insert(topic, subscription);
        operation
    }

    pub fn decode(&mut self, frame: Frame) -> Option<DriverEvent> {
        let skipped = |what| {
            Some(DriverEvent::Unreadable(format!("the bridge sent {what}, which was skipped")))
        };
        let text = match frame {
            Frame::Text(text) => text,
            Frame::Pong(number) => {
                let number = u64::from_be_bytes(number[..].try_into().ok()?);
                return Some(DriverEvent::ProbeAnswered(number));
            }
            Frame::Binary(_) => return skipped("a binary message"),
            _ => return None,
        };
        let Ok(operation) = serde_json::from_str::<Operation>(&text) else {
            return skipped("a message that is not of its protocol");
        };
        match operation.op.as_str() {
            "publish" => {
                let event = match self.subscriptions.get(&operation.topic)? {
                    WatchedTopic::Odometry => {
                        operation.read::<OdometryMessage>().map(DriverEvent::from)
                    }
                    WatchedTopic::Battery => {
                        operation.read::<BatteryState>().map(DriverEvent::from)
                    }
                    WatchedTopic::Goals { action } => {
                        operation.read::<GoalStatusArray>().map(|it| it.into_event(action.clone()))
                    }
                };
                let unreadable =
                    |error| format!("a message on {} could not be read: {error}", operation.topic);
                Some(event.unwrap_or_else(|error| DriverEvent::Unreadable(unreadable(error))))
            }
            "service_response" => match operation.service.strip_suffix(CANCEL) {
                Some(action) => Some(DriverEvent::CancelAnswered {
                    action: action.into(),
                    is_served: operation.result,
                }),
                None => self.listed(operation.read().ok().filter(|_| operation.result)?),
            },
            _ => None,
        }
    }

    fn listed(&mut self, listing: RosapiListing) -> Option<DriverEvent> {
        for (topic, kind) in listing.topics.iter().zip(&listing.types) {
            if let Some(is_stamped) = self.velocity_types.get_mut(topic) {
                *is_stamped = kind.contains("/Twist").then(|| kind.ends_with("Stamped"));
            }
        }
        let grids = listing.topics.iter().zip(&listing.types);
        let grids = grids.filter(|(_, kind)| kind.ends_with("/OccupancyGrid"));
        self.map_topic = choose_map(grids.map(|(topic, _)| &**topic)).map(String::from);
        // Find actions by their feedback topics, as our own subscriptions create status topics.
        let actions = listing.topics.iter().filter_map(|it| it.strip_suffix(FEEDBACK));
        let actions = Some(Vec::from_iter(actions.map(String::from))).filter(|it| !it.is_empty());
        listing.action_servers.or(actions).map(DriverEvent::Actions)
    }
}

impl Operation<'_> {
    fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.msg.map_or("null", RawValue::get))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ros::driver::GoalStatus;

    fn decode(codec: &mut Codec, operation: Value) -> Option<DriverEvent> {
        codec.decode(operation.to_string().into())
    }

    #[test]
    fn actions_are_listed_by_rosapi_or_by_their_feedback_topics() {
        let mut codec = Codec::default();
        let mut list = |values| {
            decode(
                &mut codec,
                json!({"op": "service_response", "service": TOPICS, "result": true, "values": values}),
            )
        };
        let spin = Some(DriverEvent::Actions(vec!["/spin".into()]));
        assert_eq!(list(json!({"action_servers": ["/spin"]})), spin);
        assert_eq!(
            list(json!({"topics": ["/spin/_action/feedback", "/backup/_action/status"]})),
            spin
        );
        assert_eq!(list(json!({"topics": ["/odom"], "types": ["nav_msgs/msg/Odometry"]})), None);
    }

    #[test]
    fn a_zero_goes_in_both_forms_until_the_topics_type_is_known() {
        let mut codec = Codec::default();
        let zeroes = |codec: &mut Codec| {
            let message = RosMessage::Zero { is_stamped: None };
            let frames = codec.encode(DriverCommand::Publish {
                topic: "/cmd_vel".into(),
                message,
                stamp_ns: 1_500_000_000,
            });
            Vec::from_iter(
                frames
                    .iter()
                    .map(|it| serde_json::from_str::<Value>(it.to_text().unwrap()).unwrap()),
            )
        };
        codec.encode(DriverCommand::Advertise { topic: "/cmd_vel".into() });
        assert_eq!(zeroes(&mut codec).iter().filter(|it| it.get("type").is_none()).count(), 2);
        let values = json!({"topics": ["/cmd_vel"], "types": ["geometry_msgs/msg/TwistStamped"]});
        decode(
            &mut codec,
            json!({"op": "service_response", "service": TOPICS, "result": true, "values": values}),
        );
        let [zero] = &zeroes(&mut codec)[..] else { panic!("one form is enough") };
        assert_eq!(zero["msg"]["header"]["stamp"], json!({"sec": 1, "nanosec": 500_000_000}));
    }

    #[test]
    fn a_goals_id_is_read_as_base64_or_as_numbers_and_a_battery_may_have_no_charge() {
        let mut codec = Codec::default();
        codec.encode(DriverCommand::WatchGoals { action: "/spin".into() });
        codec.encode(DriverCommand::WatchBattery { topic: "/power".into() });
        for uuid in [json!("AQEBAQEBAQEBAQEBAQEBAQ=="), json!(vec![1; 16])] {
            let msg =
                json!({"status_list": [{"goal_info": {"goal_id": {"uuid": uuid}}, "status": 3}]});
            let event = decode(
                &mut codec,
                json!({"op": "publish", "topic": "/spin/_action/status", "msg": msg}),
            );
            let goals = vec![([1; 16], GoalStatus::Cancelling)];
            assert_eq!(event, Some(DriverEvent::Goals { action: "/spin".into(), goals }));
        }
        let event = decode(
            &mut codec,
            json!({"op": "publish", "topic": "/power", "msg": {"percentage": null}}),
        );
        assert!(matches!(event, Some(DriverEvent::Battery(charge)) if charge.is_nan()));
    }
}
