//! Writes cancels and zero velocities in the type and format that the robot's reader expects.

use rustdds::{GUID, RTPSEntity, no_key::DataWriter};
use serde::{Deserialize, Serialize};

use crate::ros::{
    driver::RosMessage,
    messages::{CancelGoal, StringMessage, Twist, TwistStamped},
};

/// Any message that a writer sends. Each variant is serialised as its content alone.
#[derive(Serialize)]
#[serde(untagged)]
pub enum DdsSample {
    Twist(Twist),
    TwistStamped(TwistStamped),
    Text(StringMessage),
    Cancel(CancelGoal),
    CycloneCancel(CycloneHeader, CancelGoal),
}

/// Cyclone DDS puts this header in each request and reply. Fast DDS sends it as metadata instead.
#[derive(Serialize, Deserialize)]
pub struct CycloneHeader {
    pub client: u64,
    request: u64,
}

pub struct TopicWriter {
    pub writer: DataWriter<DdsSample>,
    pub type_name: String,
    /// How many requests have been sent, if the server runs Cyclone DDS.
    pub cyclone_requests: Option<u64>,
    /// Something has been written since the last probe was answered.
    pub has_written: bool,
}

pub fn cyclone_client(writer: GUID) -> u64 {
    u128::from_be_bytes(writer.to_bytes()) as u64
}

impl TopicWriter {
    /// A failed write is not retried here, because the stop's next burst repeats it.
    fn write(&mut self, sample: DdsSample) {
        let is_first = !std::mem::replace(&mut self.has_written, true);
        if let Err(error) = self.writer.write(sample, None)
            && is_first
        {
            tracing::warn!(self.type_name, error = %error.forget_data(), "a DDS write failed");
        }
    }

    pub fn cancel(&mut self, request: CancelGoal) {
        self.cyclone_requests = self.cyclone_requests.map(|sent| sent + 1);
        let client = cyclone_client(self.writer.guid());
        self.write(match self.cyclone_requests {
            Some(number) => {
                DdsSample::CycloneCancel(CycloneHeader { client, request: number }, request)
            }
            None => DdsSample::Cancel(request),
        });
    }

    pub fn publish(&mut self, message: &RosMessage, stamp_ns: i64) {
        match (message, self.type_name.as_str()) {
            (RosMessage::Zero { .. }, "geometry_msgs::msg::dds_::Twist_") => {
                self.write(DdsSample::Twist(Twist::default()))
            }
            (RosMessage::Zero { .. }, "geometry_msgs::msg::dds_::TwistStamped_") => {
                self.write(DdsSample::TwistStamped(TwistStamped::zero(stamp_ns)))
            }
            (RosMessage::Text(data), "std_msgs::msg::dds_::String_") => {
                self.write(DdsSample::Text(StringMessage { data: data.clone() }))
            }
            _ => {}
        }
    }
}
