//! Exports events as an MCAP file, so that Foxglove can show them beside ROS bags.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
    sync::Arc,
};

use hashlink::LruCache;
use mcap::{McapResult, WriteOptions, records::MessageHeader, write::NoSeek};
use serde_json::{Value, json};

use super::{Recording, shape::Shape};
use crate::{
    fleet::LogLine,
    protocol::{Body, Event, Json, Level, Name, StepStatus},
};

const LOG: &str = "foxglove.Log";
const ACTIVITY: &str = "reins.Activity";
/// How many missions can be under way at once, and still be shown on their robots' topics.
pub const MAX_MISSIONS: usize = 20_000;

/// Writes the file. `describe` is called on each event in order, and returns its line for the log.
pub fn write(
    out: impl Write,
    recording: &mut Recording,
    mut describe: impl FnMut(&Arc<str>, &Event) -> LogLine,
) -> io::Result<()> {
    let mut shapes = HashMap::<String, Shape>::new();
    for event in recording.events() {
        let (_, event) = event?;
        shapes.entry(kind(&event.body).into()).or_default().include(&event.json.value());
    }
    let options = WriteOptions::new().library(concat!("reins ", env!("CARGO_PKG_VERSION")));
    let write = || -> McapResult<()> {
        let writer = options.disable_seeking(true).create(NoSeek::new(out))?;
        let (mut file, mut activities) = (
            McapFile { writer, channels: HashMap::new() },
            RobotActivities(LruCache::new(MAX_MISSIONS)),
        );
        for event in recording.events() {
            let (runner, event) = &event?;
            let topic = |rest: &str| format!("/reins/{}/{rest}", ros_name(runner));
            let kind = kind(&event.body);
            let schema = || {
                let schema = shapes.get(kind).and_then(Shape::schema);
                (format!("reins.{kind}"), schema.unwrap_or_else(|| json!({ "type": "object" })))
            };
            file.publish(topic(kind), schema, event, &event.json)?;
            let line = log_message(runner, event, describe(runner, event));
            file.publish(topic("log"), || (LOG.into(), log_schema()), event, &line)?;
            if let Some((robot, activity)) = activities.activity(runner, &event.body) {
                let topic = topic(&format!("robots/{}", ros_name(&robot)));
                file.publish(topic, || (ACTIVITY.into(), activity_schema()), event, &activity)?;
            }
        }
        file.writer.finish().map(drop)
    };
    write().map_err(|error| match error {
        mcap::McapError::Io(error) => error,
        other => io::Error::other(other),
    })
}

struct McapFile<W: Write> {
    writer: mcap::Writer<NoSeek<W>>,
    channels: HashMap<String, u16>,
}

impl<W: Write> McapFile<W> {
    fn publish(
        &mut self,
        topic: String,
        schema: impl FnOnce() -> (String, Value),
        event: &Event,
        message: &Json,
    ) -> McapResult<()> {
        let channel_id = match self.channels.get(&topic) {
            Some(&id) => id,
            None => {
                let (name, schema) = schema();
                let schema =
                    self.writer.add_schema(&name, "jsonschema", schema.to_string().as_bytes())?;
                let id = self.writer.add_channel(schema, &topic, "json", &BTreeMap::new())?;
                *self.channels.entry(topic).or_insert(id)
            }
        };
        let log_time = (event.at.max(0) as u64).saturating_mul(1_000_000);
        let header = MessageHeader {
            channel_id,
            sequence: event.seq as u32,
            log_time,
            publish_time: log_time,
        };
        self.writer.write_to_known_channel(&header, message.text().as_bytes())
    }
}

fn kind(body: &Body) -> &str {
    match body {
        Body::Unknown { .. } | Body::Unreadable { .. } => "other",
        known => known.kind(),
    }
}

/// Replaces all but letters and digits with `_`, as Foxglove would need other characters quoted.
fn ros_name(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

fn log_message(runner: &str, event: &Event, LogLine { level, text }: LogLine) -> Json {
    let level = match level {
        Level::Info => 2,
        Level::Warning => 3,
        Level::Alert => 4,
    };
    let at = event.at.max(0);
    let timestamp = json!({ "sec": at / 1_000, "nsec": at % 1_000 * 1_000_000 });
    Json::of(&json!({
        "timestamp": timestamp, "level": level, "message": text, "name": runner, "file": "", "line": 0,
    }))
}

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

fn log_schema() -> Value {
    let (text, whole) = (json!({ "type": "string" }), json!({ "type": "integer", "minimum": 0 }));
    let mut timestamp = object(json!({ "sec": whole, "nsec": whole }));
    timestamp["title"] = "time".into();
    object(json!({
        "timestamp": timestamp, "level": whole, "message": text, "name": text, "file": text, "line": whole,
    }))
}

fn activity_schema() -> Value {
    let text = json!({ "type": "string" });
    object(json!({ "state": text, "mission_id": text }))
}

/// Tracks what each robot is doing as one word, for Foxglove's State Transitions panel.
/// It holds the progress of each mission, by runner name and mission id.
struct RobotActivities(LruCache<(Arc<str>, Name), MissionProgress>);

#[derive(Default)]
struct MissionProgress {
    /// The capability of each step, in order.
    capabilities: Vec<Name>,
    /// The robot that the mission's newest step was sent to.
    robot: Option<Name>,
}

impl RobotActivities {
    fn activity(&mut self, runner: &Arc<str>, body: &Body) -> Option<(Name, Json)> {
        let mission_id = body.mission_id()?;
        let key = (runner.clone(), mission_id.into());
        if !self.0.contains_key(&key) {
            self.0.insert(key.clone(), MissionProgress::default());
        }
        let MissionProgress { capabilities, robot } = self.0.get_mut(&key)?;
        let state = match body {
            Body::MissionStarted(start) => {
                *capabilities =
                    start.mission.steps().iter().map(|step| step.capability.clone()).collect();
                return None;
            }
            Body::StepStarted(step) => {
                *robot = Some(step.robot_id.clone());
                capabilities.get(step.step_index).map_or("running", Name::as_str)
            }
            Body::AttemptFailed(_) => "retrying",
            Body::Transcript(transcript) => match transcript.entry.result.status {
                StepStatus::Ok => "no step",
                StepStatus::Error => "failed",
                StepStatus::Cancelled => "cancelled",
                StepStatus::Paused => "paused",
                StepStatus::Skipped => return None,
            },
            Body::MissionLost(_) => "unknown",
            _ => return None,
        };
        let robot = robot.clone().filter(|robot| !robot.is_empty())?;
        Some((robot, Json::of(&json!({ "state": state, "mission_id": mission_id }))))
    }
}
