//! One DDS participant. It creates the readers and writers that the state machine asks for, as
//! discovery finds their counterparts on the robot.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    net::Ipv4Addr,
    time::Duration,
};

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail};
use futures_util::{
    FutureExt, StreamExt,
    stream::{LocalBoxStream, SelectAll},
};
use rustdds::{
    DomainParticipant, DomainParticipantBuilder, DomainParticipantStatusEvent as Status, GUID,
    LostReason, Publisher, QosPolicies, QosPolicyBuilder, RTPSEntity, StatusEvented, Subscriber,
    Topic, TopicKind,
    dds::CreateResult,
    no_key::{DataSample, DataWriter},
    policy::{Durability, History, Reliability},
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    graph::{CANCEL_REPLY, CANCEL_REQUEST, Graph, STATUS},
    writer::{CycloneHeader, DdsSample, TopicWriter, cyclone_client},
};
use crate::ros::{
    driver::{DriverCommand, DriverEvent},
    messages::{BatteryState, CancelGoal, GoalStatusArray, OdometryMessage},
    names::RobotNames,
    task::EventSender,
};

/// How long to search for the robot. Fast DDS announces itself every 3 seconds.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(5);
/// Discovery events come in bursts, so the graph is read once, this long after the first.
const GRAPH_DELAY: Duration = Duration::from_millis(50);
const CYCLONE_VENDOR: [u8; 2] = [0x01, 0x10];
const ACKNOWLEDGMENT_POLL: Duration = Duration::from_millis(5);
/// This name has no ROS prefix, so ROS tools do not show the topic.
const SENTINEL_TOPIC: &str = "reins/sentinel";
const ODOMETRY: &str = "nav_msgs::msg::dds_::Odometry_";
const BATTERY: &str = "sensor_msgs::msg::dds_::BatteryState_";

/// What the state machine has asked for under a ROS name.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Odometry,
    Battery,
    Action,
    Publisher,
}

pub struct Participant {
    names: RobotNames,
    graph: Graph,
    wanted: BTreeMap<String, Wanted>,
    /// The writers for each topic, and for each action's cancel requests, by ROS name.
    writers: HashMap<String, Vec<TopicWriter>>,
    /// The DDS names for which this participant has created a reader.
    read: BTreeSet<String>,
    samples: SelectAll<LocalBoxStream<'static, DriverEvent>>,
    /// Each action's last status, for when it is asked for again.
    statuses: HashMap<String, DriverEvent>,
    /// The remote participants that belong to the robot.
    robot_peers: HashSet<GUID>,
    /// The remote participants that run Cyclone DDS.
    cyclone_peers: HashSet<GUID>,
    /// The pending probe. It is answered when the robot acknowledges a write made before the probe.
    probe: Option<u64>,
    /// A writer that sends nothing. Its status stream ends if rustdds's event loop has died.
    sentinel: DataWriter<DdsSample>,
    publisher: Publisher,
    subscriber: Subscriber,
    participant: DomainParticipant,
}

pub fn qos(is_reliable: bool, durability: Durability) -> QosPolicies {
    let reliability = match is_reliable {
        true => Reliability::Reliable { max_blocking_time: rustdds::Duration::ZERO },
        false => Reliability::BestEffort,
    };
    QosPolicyBuilder::new()
        .reliability(reliability)
        .durability(durability)
        .history(History::KeepLast { depth: 10 })
        .build()
}

/// The id of the participant that a reader or writer belongs to.
fn peer(end: GUID) -> GUID {
    GUID { entity_id: GUID::GUID_UNKNOWN.entity_id, ..end }
}

fn event<T: Into<DriverEvent>>(sample: DataSample<T>) -> Option<DriverEvent> {
    Some(sample.into_value().into())
}

pub fn topic(
    participant: &DomainParticipant,
    name: &str,
    type_name: &str,
    qos: &QosPolicies,
) -> CreateResult<Topic> {
    participant.create_topic(name.into(), type_name.into(), qos, TopicKind::NoKey)
}

pub fn join_domain(domain: u16, is_local_only: bool) -> CreateResult<DomainParticipant> {
    let builder = DomainParticipantBuilder::new(domain);
    if is_local_only { builder.with_only_networks([Ipv4Addr::LOCALHOST]) } else { builder }.build()
}

impl Participant {
    pub fn join(domain: u16, is_local_only: bool, names: RobotNames) -> CreateResult<Self> {
        let (participant, qos) =
            (join_domain(domain, is_local_only)?, qos(false, Durability::Volatile));
        let (publisher, subscriber) =
            (participant.create_publisher(&qos)?, participant.create_subscriber(&qos)?);
        let sentinel = topic(&participant, SENTINEL_TOPIC, "reins::Sentinel", &qos)?;
        Ok(Self {
            names,
            graph: Graph::default(),
            wanted: BTreeMap::new(),
            writers: HashMap::new(),
            read: BTreeSet::new(),
            samples: SelectAll::new(),
            statuses: HashMap::new(),
            robot_peers: HashSet::new(),
            cyclone_peers: HashSet::new(),
            probe: None,
            sentinel: publisher.create_datawriter_no_key_cdr(&sentinel, None)?,
            publisher,
            subscriber,
            participant,
        })
    }

    /// Runs until `commands` is closed, or returns an error when the connection fails.
    pub async fn serve(
        &mut self,
        mut commands: mpsc::Receiver<DriverCommand>,
        events: &EventSender,
    ) -> Result<()> {
        let listener = self.participant.status_listener();
        let mut discoveries = listener.as_async_status_stream();
        let give_up_at = Instant::now() + SEARCH_TIMEOUT;
        let (mut is_connected, mut graph_due) = (false, None::<Instant>);
        loop {
            let mut output = None;
            tokio::select! {
                biased;
                command = commands.recv() => match command {
                    Some(command) => output = self.handle_command(command)?,
                    None => return Ok(()),
                },
                () = sleep_until(graph_due.unwrap_or(give_up_at)), if graph_due.is_some() || !is_connected => {
                    let before = self.graph.actions().len();
                    (graph_due, self.graph) = (None, Graph::read(&self.participant));
                    let is_found = self.note_robot_peers();
                    self.create_endpoints().wrap_err("DDS failed")?;
                    if is_found && !std::mem::replace(&mut is_connected, true) {
                        events.send(DriverEvent::Connected).await;
                    } else if !is_found && (is_connected || Instant::now() >= give_up_at) {
                        bail!(self.nothing_found());
                    }
                    if let Some(topic) = self.graph.map_topic() {
                        events.send(DriverEvent::MapFound(topic.into())).await;
                    }
                    let actions = self.graph.actions();
                    output = (is_connected && actions.len() != before).then_some(DriverEvent::Actions(actions));
                }
                () = tokio::time::sleep(ACKNOWLEDGMENT_POLL), if self.probe.is_some() => {}
                Some(status) = discoveries.next() => {
                    self.discovered(status)?;
                    graph_due.get_or_insert_with(|| Instant::now() + GRAPH_DELAY);
                }
                Some(event) = self.samples.next() => {
                    if let DriverEvent::Goals { action, .. } = &event {
                        self.statuses.insert(action.clone(), event.clone());
                    }
                    output = Some(event);
                }
            }
            for event in output.into_iter().chain(self.answer_probe()) {
                events.send(event).await;
            }
        }
    }

    fn check_threads(&self) -> Result<()> {
        let has_event_loop =
            !matches!(self.sentinel.as_async_status_stream().next().now_or_never(), Some(None));
        // This call sends a message to rustdds's discovery thread, so it fails if that has died.
        let has_discovery = self.participant.assert_liveliness().is_ok();
        (has_event_loop && has_discovery).then_some(()).ok_or_eyre("the DDS library has stopped")
    }

    fn answer_probe(&mut self) -> Option<DriverEvent> {
        let number = self.probe?;
        let mut written = self.writers.values().flatten().filter(|it| it.has_written).peekable();
        let is_acknowledged = |it: &TopicWriter| {
            matches!(it.writer.wait_for_acknowledgments(Duration::ZERO), Ok(true))
        };
        if written.peek().is_some() && !written.any(is_acknowledged) {
            return None;
        }
        self.writers.values_mut().flatten().for_each(|writer| writer.has_written = false);
        self.probe = None;
        Some(DriverEvent::ProbeAnswered(number))
    }

    fn nothing_found(&self) -> String {
        let place = match self.names.namespace() {
            "" => "outside a namespace".into(),
            namespace => format!("under {namespace}"),
        };
        format!("no robot was found {place}; check its namespace and ROS_DOMAIN_ID")
    }

    /// Notes which participants belong to the robot, and returns whether there are any.
    fn note_robot_peers(&mut self) -> bool {
        let own = self.graph.robot_endpoints().filter(|(name, _)| self.names.owns(name));
        self.robot_peers = own.map(|(_, remote)| peer(remote.guid)).collect();
        !self.robot_peers.is_empty()
    }

    fn discovered(&mut self, status: Status) -> Result<()> {
        match status {
            Status::ParticipantDiscovered { dpd } if dpd.vendor_id.as_bytes() == CYCLONE_VENDOR => {
                self.cyclone_peers.insert(peer(dpd.guid));
            }
            Status::ParticipantLost { id: prefix, reason } => {
                let lost = GUID { prefix, ..GUID::GUID_UNKNOWN };
                self.cyclone_peers.remove(&lost);
                if self.robot_peers.contains(&lost) && matches!(reason, LostReason::Timeout { .. })
                {
                    bail!("one of the robot's nodes stopped answering");
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn handle_command(&mut self, command: DriverCommand) -> Result<Option<DriverEvent>> {
        let (name, wanted) = match command {
            DriverCommand::Connect | DriverCommand::Disconnect => return Ok(None),
            DriverCommand::Probe(number) => {
                self.check_threads()?;
                self.probe = Some(number);
                return Ok(None);
            }
            DriverCommand::ListActions => {
                return Ok(Some(DriverEvent::Actions(self.graph.actions())));
            }
            DriverCommand::WatchOdometry { topic, .. } => (topic, Wanted::Odometry),
            DriverCommand::WatchBattery { topic } => (topic, Wanted::Battery),
            DriverCommand::Advertise { topic } => (topic, Wanted::Publisher),
            DriverCommand::WatchGoals { action } => {
                let is_served = self.graph.writers.contains_key(&format!("rt{action}{STATUS}"));
                self.want(action.clone(), Wanted::Action)?;
                return Ok(self.statuses.get(&action).filter(|_| is_served).cloned());
            }
            DriverCommand::Cancel { action, goal } => {
                self.want(action.clone(), Wanted::Action)?;
                let is_served =
                    self.graph.readers.contains_key(&format!("rq{action}{CANCEL_REQUEST}"));
                for writer in self.writers.get_mut(&action).into_iter().flatten() {
                    writer.cancel(CancelGoal::new(goal));
                }
                let answer = DriverEvent::CancelAnswered { action, is_served };
                return Ok((!is_served).then_some(answer));
            }
            DriverCommand::Publish { topic, message, stamp_ns } => {
                self.want(topic.clone(), Wanted::Publisher)?;
                let writers = self.writers.get_mut(&topic).into_iter().flatten();
                writers.for_each(|it| it.publish(&message, stamp_ns));
                return Ok(None);
            }
        };
        self.want(name, wanted).map(|()| None)
    }

    fn want(&mut self, name: String, wanted: Wanted) -> Result<()> {
        match self.wanted.insert(name, wanted) {
            Some(_) => Ok(()),
            None => self.create_endpoints().wrap_err("DDS failed"),
        }
    }

    fn create_endpoints(&mut self) -> CreateResult<()> {
        // A best-effort reader matches any writer.
        let sensor = qos(false, Durability::Volatile);
        for (name, wanted) in self.wanted.clone() {
            let topic = format!("rt{name}");
            match wanted {
                Wanted::Odometry => {
                    self.listen(&topic, ODOMETRY, &sensor, event::<OdometryMessage>)?
                }
                Wanted::Battery => self.listen(&topic, BATTERY, &sensor, event::<BatteryState>)?,
                Wanted::Publisher => self.create_writers(&name, &topic)?,
                Wanted::Action => self.create_action_endpoints(name)?,
            }
        }
        Ok(())
    }

    fn create_action_endpoints(&mut self, action: String) -> CreateResult<()> {
        self.create_writers(&action, &format!("rq{action}{CANCEL_REQUEST}"))?;
        let Some(requests) = self.writers.get(&action).and_then(|writers| writers.first()) else {
            return Ok(());
        };
        let (writer, is_cyclone) = (requests.writer.guid(), requests.cyclone_requests.is_some());
        let (replies, reply_type) =
            (format!("rr{action}{CANCEL_REPLY}"), "action_msgs::srv::dds_::CancelGoal_Response_");
        let answered = DriverEvent::CancelAnswered { action: action.clone(), is_served: true };
        let volatile = qos(true, Durability::Volatile);
        // Every client gets every reply, so pick out ours. Only the goal's status proves a cancel.
        if is_cyclone {
            self.listen(&replies, reply_type, &volatile, move |it: DataSample<CycloneHeader>| {
                (it.value().client == cyclone_client(writer)).then(|| answered.clone())
            })?;
        } else {
            self.listen(&replies, reply_type, &volatile, move |reply: DataSample<i8>| {
                let request = reply.sample_info().related_sample_identity()?;
                (request.writer_guid == writer).then(|| answered.clone())
            })?;
        }
        let (status, latched) =
            (format!("rt{action}{STATUS}"), qos(true, Durability::TransientLocal));
        let status_type = "action_msgs::msg::dds_::GoalStatusArray_";
        self.listen(&status, status_type, &latched, move |it: DataSample<GoalStatusArray>| {
            Some(it.into_value().into_event(action.clone()))
        })
    }

    /// Creates a writer for each type that the topic's readers have, so that no type is guessed.
    fn create_writers(&mut self, name: &str, topic_name: &str) -> CreateResult<()> {
        let qos = qos(true, Durability::Volatile);
        for reader in self.graph.readers.get(topic_name).into_iter().flatten() {
            let writers = self.writers.entry(name.into()).or_default();
            if writers.iter().all(|writer| writer.type_name != reader.type_name) {
                let topic = topic(&self.participant, topic_name, &reader.type_name, &qos)?;
                let writer = self.publisher.create_datawriter_no_key_cdr(&topic, Some(qos.clone()));
                writers.push(TopicWriter {
                    writer: writer?,
                    type_name: reader.type_name.clone(),
                    cyclone_requests: self.cyclone_peers.contains(&peer(reader.guid)).then_some(0),
                    has_written: false,
                });
            }
        }
        Ok(())
    }

    fn listen<T: DeserializeOwned + 'static>(
        &mut self,
        name: &str,
        type_name: &str,
        qos: &QosPolicies,
        to_event: impl Fn(DataSample<T>) -> Option<DriverEvent> + 'static,
    ) -> CreateResult<()> {
        if self.read.insert(name.into()) {
            let topic = topic(&self.participant, name, type_name, qos)?;
            let reader =
                self.subscriber.create_datareader_no_key_cdr::<T>(&topic, Some(qos.clone()))?;
            let ros_name = name.get(2..).unwrap_or(name);
            let unreadable =
                DriverEvent::Unreadable(format!("a message on {ros_name} could not be read"));
            let events = reader
                .async_sample_stream()
                .map(move |sample| sample.map_or(Some(unreadable.clone()), &to_event));
            self.samples.push(events.filter_map(std::future::ready).boxed_local());
        }
        Ok(())
    }
}
