//! A keep-out or keep-in zone, its polygon, and the frames in which it can be judged.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    numbers::{Finite, shown},
    rule::Patterns,
};

const MAX_CORNERS: usize = 1_000;
/// AgenticROS and Nav2 take a goal that names no frame to be on the map.
const DEFAULT_FRAME: &str = "map";
/// The frames that ROS fixes to the ground (REP 105). Any other may move with the robot.
const FIXED_FRAMES: [&str; 4] = ["map", "odom", "world", "earth"];

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Zone {
    pub name: String,
    pub polygon: Polygon,
    /// Without this, the polygon is taken to have the same coordinates in every fixed frame.
    pub frame: Option<String>,
    pub robots: Option<Patterns>,
}

impl Zone {
    /// A robot that cannot be named may be any robot, so every zone applies to it.
    pub fn applies_to(&self, robot_id: &str) -> bool {
        robot_id.is_empty() || self.robots.as_ref().is_none_or(|robots| robots.matches(robot_id))
    }

    /// Fails with the reason if a position in `frame` cannot be compared with the polygon.
    pub fn check_frame(&self, frame: Option<&str>) -> Result<(), String> {
        let frame = frame.map(|it| it.trim_matches('/')).filter(|it| !it.is_empty());
        let frame = frame.unwrap_or(DEFAULT_FRAME);
        // Each robot of a fleet has its own frames, such as `amr/odom`.
        let base = frame.rsplit('/').next().unwrap_or(frame);
        let name = &self.name;
        match self.frame.as_deref().map(|own| own.trim_matches('/')) {
            Some(own) if own == frame || own == base => Ok(()),
            None if FIXED_FRAMES.contains(&base) => Ok(()),
            Some(own) => Err(format!("it is in frame `{frame}`, and zone `{name}` in `{own}`")),
            None => Err(format!("it is in frame `{frame}`, and zone `{name}` in `map` or `odom`")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Point {
    pub fn distance(self, other: Self) -> f64 {
        (self.x - other.x).hypot(self.y - other.y)
    }

    pub fn towards(self, other: Self, share: f64) -> Self {
        Self { x: self.x + (other.x - self.x) * share, y: self.y + (other.y - self.y) * share }
    }

    /// Positive if `other` is to the left of the line from here through `through`.
    fn side(self, through: Self, other: Self) -> f64 {
        (through.x - self.x) * (other.y - self.y) - (through.y - self.y) * (other.x - self.x)
    }
}

impl std::fmt::Display for Point {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "({}, {})", shown(self.x), shown(self.y))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Vec<Finite>>", into = "Vec<[f64; 2]>")]
pub struct Polygon(Vec<Point>);

impl From<Polygon> for Vec<[f64; 2]> {
    fn from(polygon: Polygon) -> Self {
        polygon.0.into_iter().map(|Point { x, y }| [x, y]).collect()
    }
}

impl TryFrom<Vec<Vec<Finite>>> for Polygon {
    type Error = &'static str;

    fn try_from(corners: Vec<Vec<Finite>>) -> Result<Self, Self::Error> {
        let corners = corners.into_iter().map(|corner| match corner[..] {
            [x, y] => Ok(Point { x: x.into(), y: y.into() }),
            _ => Err("each corner is two numbers, [x, y]"),
        });
        let polygon = Self(corners.try_collect()?);
        if !(3..=MAX_CORNERS).contains(&polygon.0.len()) {
            return Err("a polygon has 3 to 1000 corners, as in [[0, 0], [4, 0], [4, 3], [0, 3]]");
        }
        let straddles = |(a, b): (Point, Point), (c, d)| a.side(b, c) * a.side(b, d) < 0.0;
        let edges = Vec::from_iter(polygon.edges());
        if edges.iter().tuple_combinations().any(|(a, b)| straddles(*a, *b) && straddles(*b, *a)) {
            return Err(
                "the polygon's edges cross: list its corners in order, as you would walk them",
            );
        }
        if edges.iter().all(|(a, b)| polygon.0[0].side(*a, *b) == 0.0) {
            return Err("the polygon's corners are all on one line");
        }
        Ok(polygon)
    }
}

impl Polygon {
    pub fn edges(&self) -> impl Iterator<Item = (Point, Point)> {
        self.0.iter().copied().circular_tuple_windows()
    }

    /// The point of the outline that is nearest to `point`.
    pub fn nearest(&self, point: Point) -> Point {
        let on_edge = |(a, b): (Point, Point)| {
            let (dx, dy) = (b.x - a.x, b.y - a.y);
            let along = ((point.x - a.x) * dx + (point.y - a.y) * dy) / (dx * dx + dy * dy);
            let along = if along.is_nan() { 0.0 } else { along.clamp(0.0, 1.0) };
            Point { x: a.x + along * dx, y: a.y + along * dy }
        };
        let nearer = |a: &Point, b: &Point| a.distance(point).total_cmp(&b.distance(point));
        self.edges().map(on_edge).min_by(nearer).unwrap_or(point)
    }

    /// How far `point` is inside, in metres. It is 0 on the outline, and negative outside.
    pub fn depth(&self, point: Point) -> f64 {
        let crosses = |(a, b): &(Point, Point)| {
            (a.y > point.y) != (b.y > point.y) && (a.side(*b, point) > 0.0) == (b.y > a.y)
        };
        // Rounding leaves a point on the outline a hair away from it.
        let distance = (self.nearest(point).distance(point) - 1e-9).max(0.0);
        if self.edges().filter(crosses).count() % 2 == 1 { distance } else { -distance }
    }
}
