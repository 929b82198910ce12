//! Writes a stop in the form that its reader takes.

use rustdds::{GUID, RTPSEntity, no_key::DataWriter};
use serde::{Deserialize, Serialize};

use crate::ros::{
    driver::RosMessage,
    messages::{CancelGoal, Text, Twist, TwistStamped},
};

/// Whatever a writer sends. Each variant is written as its content alone.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Sample {
    Twist(Twist),
    TwistStamped(TwistStamped),
    Text(Text),
    Cancel(CancelGoal),
    CycloneCancel(CycloneHeader, CancelGoal),
}

/// Cyclone DDS puts this before a request and its reply. Fast DDS carries the same beside them.
#[derive(Serialize, Deserialize)]
pub struct CycloneHeader {
    pub client: u64,
    request: u64,
}

pub struct Writer {
    pub writer: DataWriter<Sample>,
    pub type_name: String,
    /// Of the requests to a Cyclone server, how many have been sent.
    pub cyclone_requests: Option<u64>,
    /// It has written since the last probe was answered.
    pub has_written: bool,
}

pub fn cyclone_client(writer: GUID) -> u64 {
    u128::from_be_bytes(writer.to_bytes()) as u64
}

impl Writer {
    /// A write that fails is made good by the stop's next round.
    fn write(&mut self, sample: Sample) {
        self.has_written = true;
        drop(self.writer.write(sample, None));
    }

    pub fn cancel(&mut self, request: CancelGoal) {
        self.cyclone_requests = self.cyclone_requests.map(|sent| sent + 1);
        let client = cyclone_client(self.writer.guid());
        self.write(match self.cyclone_requests {
            Some(number) => {
                Sample::CycloneCancel(CycloneHeader { client, request: number }, request)
            }
            None => Sample::Cancel(request),
        });
    }

    pub fn publish(&mut self, message: &RosMessage, stamp_ns: i64) {
        match (message, self.type_name.as_str()) {
            (RosMessage::Zero { .. }, "geometry_msgs::msg::dds_::Twist_") => {
                self.write(Sample::Twist(Twist::default()))
            }
            (RosMessage::Zero { .. }, "geometry_msgs::msg::dds_::TwistStamped_") => {
                self.write(Sample::TwistStamped(TwistStamped::zero(stamp_ns)))
            }
            (RosMessage::Text(data), "std_msgs::msg::dds_::String_") => {
                self.write(Sample::Text(Text { data: data.clone() }))
            }
            _ => {}
        }
    }
}
