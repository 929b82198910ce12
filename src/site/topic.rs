//! The topics of a site. A topic says who published on it, so that the broker's ACL vouches for that.

use rumqttc::{Packet, Publish, QoS, Subscribe};
use serde::Serialize;

use crate::protocol::Role;

/// Makes the topics of one site. A `runner` here is `ACCOUNT/NAME`, and any part may be `+`.
#[derive(Clone, Debug)]
pub struct Topics(String);

#[derive(Debug, PartialEq)]
pub enum Topic<'a> {
    Runner { account: &'a str, name: &'a str, kind: RunnerTopic },
    Operator { name: &'a str, role: Role, is_to_all: bool, kind: OperatorTopic },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunnerTopic {
    Summary,
    Heartbeat,
    Will,
    Echo,
    Reply,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OperatorTopic {
    Frame,
    Call,
    Halt,
    Release,
    Console,
    Echo,
}

impl Topics {
    pub fn new(site: &str) -> Self {
        Self(format!("reins/v1/{site}/"))
    }

    pub fn of_runner(&self, runner: &str, rest: &str) -> String {
        format!("{}runner/{runner}/{rest}", self.0)
    }

    pub fn of_operator(&self, operator: &str, role: &str, rest: &str) -> String {
        format!("{}operator/{operator}/{role}/{rest}", self.0)
    }

    pub fn read<'a>(&self, topic: &'a str) -> Option<Topic<'a>> {
        use OperatorTopic::*;
        match Vec::from_iter(topic.strip_prefix(&self.0)?.splitn(8, '/'))[..] {
            ["runner", account, name, kind, ..] => {
                let kind = match kind {
                    "summary" => RunnerTopic::Summary,
                    "heartbeat" => RunnerTopic::Heartbeat,
                    "will" => RunnerTopic::Will,
                    "echo" => RunnerTopic::Echo,
                    "reply" => RunnerTopic::Reply,
                    _ => return None,
                };
                Some(Topic::Runner { account, name, kind })
            }
            ["operator", name, role, ref rest @ ..] => {
                let kind = match rest {
                    ["to", _, _, "frame"] => Frame,
                    ["to", _, _, "call"] | ["all", "call"] => Call,
                    ["to", _, _, "halt"] | ["all", "halt"] => Halt,
                    ["all", "release"] => Release,
                    ["all", "console"] => Console,
                    ["echo", _] | ["to", _, _, "echo"] => Echo,
                    _ => return None,
                };
                let is_to_all = rest.starts_with(&["all"]);
                Some(Topic::Operator { name, role: Role::named(role)?, is_to_all, kind })
            }
            _ => None,
        }
    }
}

/// Everything goes at QoS 0. At QoS 1 a broker would store commands and deliver them late, and
/// mosquitto would send a new client only the first thousand summaries.
pub fn publish(topic: String, payload: &impl Serialize) -> Publish {
    Publish::new(topic, QoS::AtMostOnce, serde_json::to_vec(payload).unwrap_or_default())
}

pub fn retain(topic: String, payload: &impl Serialize) -> Publish {
    Publish { retain: true, ..publish(topic, payload) }
}

/// A packet has one filter, so that retained messages arrive in the order of the subscriptions.
pub fn subscribe(filter: String) -> Packet {
    Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new(filter, QoS::AtMostOnce) })
}
