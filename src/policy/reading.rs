//! Finds the speeds and the destinations in a dispatch's inputs and arguments, by their field names.

use serde_json::{Map, Value};

use super::zone::Point;

/// The fields under which an `x` and a `y` are a place to go to.
const PLACES: [&str; 10] = [
    "position",
    "pose",
    "poses",
    "point",
    "points",
    "target",
    "goal",
    "destination",
    "waypoint",
    "waypoints",
];
const AXES: [&str; 3] = ["x", "y", "z"];
const BRIEF_BYTES: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub enum Unreadable {
    /// The value comes from an earlier step, so a plan does not have it yet.
    Template,
    NoNumber(String),
}

/// Reads a number, also from text, since AgenticROS and rosbridge convert `"0.9"` to one.
pub fn number(value: &Value) -> Result<f64, Unreadable> {
    let read = match value {
        Value::Null => Some(0.0),
        Value::String(text) if text.contains("{{") => return Err(Unreadable::Template),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    read.filter(|number| number.is_finite()).ok_or_else(|| Unreadable::NoNumber(brief(value)))
}

pub fn brief(value: &Value) -> String {
    let text = value.to_string();
    let kept = &text[..text.floor_char_boundary(BRIEF_BYTES)];
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}

/// The largest magnitude of each speed that was found, or why one could not be read.
pub type Magnitude = Option<Result<f64, Unreadable>>;

#[derive(Debug)]
pub struct Destination<'a> {
    pub point: Result<Point, Unreadable>,
    pub frame: Option<&'a str>,
}

#[derive(Debug, Default)]
pub struct Reading<'a> {
    pub linear: Magnitude,
    pub angular: Magnitude,
    pub is_reversing: bool,
    /// The dispatch sets a velocity, as opposed to the speed of a goal.
    pub is_velocity: bool,
    /// The dispatch names an action that drives somewhere.
    pub is_navigation: bool,
    pub destinations: Vec<Destination<'a>>,
}

pub fn is_navigation(name: &str) -> bool {
    name.to_ascii_lowercase().contains("navigate")
}

pub fn is_all_zero(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.iter().all(|(name, value)| name == "header" || is_all_zero(value))
        }
        other => other.as_f64() == Some(0.0),
    }
}

/// Whether these are the arguments of a call that publishes a Twist or a TwistStamped of zero.
pub fn is_zero_velocity(arguments: &Value) -> bool {
    let kind = arguments["type"].as_str().unwrap_or_default().trim().replace("/msg/", "/");
    matches!(kind.as_str(), "geometry_msgs/Twist" | "geometry_msgs/TwistStamped")
        && is_all_zero(&arguments["message"])
}

/// Whether these arguments ask for a velocity that is not zero.
pub fn sets_velocity(arguments: &Value) -> bool {
    let reading = Reading::of([arguments].into_iter());
    reading.is_velocity && !reading.only_brakes()
}

fn magnitude<'a>(parts: impl IntoIterator<Item = &'a Value>) -> Result<f64, Unreadable> {
    let (known, unknown): (Vec<_>, Vec<_>) = parts.into_iter().map(number).partition(Result::is_ok);
    let sum = known.into_iter().flatten().fold(0.0, f64::hypot);
    unknown.into_iter().next().unwrap_or(Ok(sum))
}

fn vector(value: &Value) -> Result<f64, Unreadable> {
    match value {
        Value::Object(fields) => magnitude(fields.values()),
        Value::Array(items) => magnitude(items),
        other => magnitude([other]),
    }
}

/// Keeps the worse of two: what is no number, or else the faster.
fn keep_worse(kept: &mut Magnitude, new: Result<f64, Unreadable>) {
    let badness = |magnitude: &Result<f64, Unreadable>| match magnitude {
        Ok(speed) => *speed,
        Err(Unreadable::Template) => f64::MIN_POSITIVE,
        Err(Unreadable::NoNumber(_)) => f64::INFINITY,
    };
    if kept.as_ref().is_none_or(|kept| badness(&new) > badness(kept)) {
        *kept = Some(new);
    }
}

impl<'a> Reading<'a> {
    pub fn of(values: impl Iterator<Item = &'a Value>) -> Self {
        let mut reading = Self::default();
        values.for_each(|value| reading.visit(value, None, None));
        reading
    }

    /// `key` is the field that holds the value, and `frame` the nearest frame named above it.
    fn visit(&mut self, value: &'a Value, key: Option<&str>, frame: Option<&'a str>) {
        let fields = match value {
            Value::Object(fields) => fields,
            Value::Array(items) => return items.iter().for_each(|it| self.visit(it, key, frame)),
            _ => return,
        };
        let named = [&value["header"]["frame_id"], &value["frame_id"], &value["frame"]];
        let frame = named.into_iter().find_map(Value::as_str).or(frame);
        self.read_speeds(fields);
        // ROS fills in a position's missing coordinates with 0.
        let has_both = fields.contains_key("x") && fields.contains_key("y");
        if key == Some("position") || has_both && key.is_none_or(|key| PLACES.contains(&key)) {
            let point = number(&value["x"]).and_then(|x| Ok(Point { x, y: number(&value["y"])? }));
            self.destinations.push(Destination { point, frame });
        }
        fields.iter().for_each(|(name, member)| self.visit(member, Some(name), frame));
    }

    fn read_speeds(&mut self, fields: &Map<String, Value>) {
        for (name, value) in fields {
            let text = value.as_str().unwrap_or_default().trim();
            match name.as_str() {
                "linear" | "linear_velocity" | "linear_speed" | "speed" | "max_speed" => {
                    keep_worse(&mut self.linear, vector(value));
                }
                "angular" | "angular_velocity" | "angular_speed" => {
                    keep_worse(&mut self.angular, vector(value));
                }
                "type" | "msg_type" => {
                    self.is_velocity |= text.ends_with("/Twist") || text.ends_with("/TwistStamped");
                }
                "action" | "actionType" | "action_name" => {
                    self.is_navigation |= is_navigation(text)
                }
                _ => {}
            }
        }
        for (prefix, kept) in [("linear_", &mut self.linear), ("angular_", &mut self.angular)] {
            let is_part =
                |name: &str| name.strip_prefix(prefix).is_some_and(|it| AXES.contains(&it));
            let mut parts = fields.iter().filter(|(name, _)| is_part(name)).peekable();
            if parts.peek().is_some() {
                keep_worse(kept, magnitude(parts.map(|(_, part)| part)));
                self.is_velocity = true;
            }
        }
        self.is_velocity |= fields.contains_key("linear") || fields.contains_key("angular");
        let forward = fields.get("linear_x").or_else(|| fields.get("linear")?.get("x"));
        self.is_reversing |= forward.is_some_and(|speed| number(speed).is_ok_and(|it| it < 0.0));
    }

    /// Whether every speed that was found is zero, and there is nowhere to go.
    pub fn only_brakes(&self) -> bool {
        let speeds = [&self.linear, &self.angular];
        self.is_velocity
            && self.destinations.is_empty()
            && speeds.into_iter().flatten().all(|speed| *speed == Ok(0.0))
    }
}
