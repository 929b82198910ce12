//! What the runners and the clients of a site share: its address, its topics, the messages on
//! them, and the connection to its MQTT broker. Only `broker` does I/O.

mod broker;
mod channel;
mod message;
mod topic;
mod url;

pub use broker::{Broker, BrokerError, BrokerSettings, backoff};
pub use channel::{Arrival, Channel};
pub use message::*;
pub use rumqttc::{Packet, Publish};
pub use topic::{OperatorTopic, RunnerTopic, Topic, Topics, publish, retain, subscribe};
pub use url::SiteUrl;
