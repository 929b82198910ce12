//! The readers and writers that DDS discovery has found. ROS adds a prefix to each name: `rt` for a
//! topic, and `rq` and `rr` for a service's requests and replies.

use std::collections::HashMap;

use rustdds::{DomainParticipant, GUID, RTPSEntity};

pub const STATUS: &str = "/_action/status";
pub const CANCEL_REQUEST: &str = "/_action/cancel_goalRequest";
pub const CANCEL_REPLY: &str = "/_action/cancel_goalReply";

pub const GRID: &str = "nav_msgs::msg::dds_::OccupancyGrid_";

pub struct RemoteEndpoint {
    pub type_name: String,
    pub guid: GUID,
}

/// Other participants' readers and writers, by their DDS names.
#[derive(Default)]
pub struct Graph {
    pub readers: HashMap<String, Vec<RemoteEndpoint>>,
    pub writers: HashMap<String, Vec<RemoteEndpoint>>,
}

impl Graph {
    pub fn read(participant: &DomainParticipant) -> Self {
        let (mut graph, own) = (Self::default(), participant.guid().prefix);
        let add = |to: &mut HashMap<String, Vec<RemoteEndpoint>>,
                   name: &str,
                   type_name: &str,
                   guid: GUID| {
            if guid.prefix != own {
                let remote = RemoteEndpoint { type_name: type_name.into(), guid };
                to.entry(name.into()).or_default().push(remote);
            }
        };
        for reader in participant.discovered_readers() {
            let data = reader.subscription_topic_data;
            add(&mut graph.readers, data.topic_name(), data.type_name(), data.key());
        }
        for writer in participant.discovered_writers() {
            let data = writer.publication_topic_data;
            add(&mut graph.writers, &data.topic_name, &data.type_name, data.key);
        }
        graph
    }

    pub fn map_topic(&self) -> Option<&str> {
        let grids =
            self.writers.iter().filter(|(_, all)| all.iter().any(|it| it.type_name == GRID));
        crate::ros::messages::choose_map(grids.filter_map(|(name, _)| name.strip_prefix("rt")))
    }

    /// The names of the actions that have a server.
    pub fn actions(&self) -> Vec<String> {
        let requests = self.readers.keys().filter_map(|name| name.strip_prefix("rq"));
        let served = requests.filter_map(|name| name.strip_suffix(CANCEL_REQUEST));
        served.map(String::from).collect()
    }

    /// The endpoints that only a robot has, never another reins, each with its ROS name: action
    /// servers, velocity subscribers, and publishers of odometry and battery state.
    pub fn robot_endpoints(&self) -> impl Iterator<Item = (&str, &RemoteEndpoint)> {
        let readers =
            self.readers.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
        let writers =
            self.writers.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
        let readers =
            readers.filter_map(|(name, remote)| match name.strip_suffix(CANCEL_REQUEST) {
                Some(action) => Some((action.strip_prefix("rq")?, remote)),
                None => Some((name.strip_prefix("rt")?, remote))
                    .filter(|_| remote.type_name.contains("::Twist")),
            });
        let sensors = writers.filter(|(_, it)| {
            ["::Odometry_", "::BatteryState_"].iter().any(|end| it.type_name.ends_with(end))
        });
        readers.chain(sensors.filter_map(|(name, remote)| Some((name.strip_prefix("rt")?, remote))))
    }
}
