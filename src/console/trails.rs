//! Where each robot has been, for the map.

use std::collections::{HashMap, VecDeque};

use crate::{
    link::Update,
    protocol::{Body, Event, Millis, Name, Telemetry},
};

/// The most points to keep of all robots together, from live runners and from a file.
const LIVE_POINTS: usize = 100_000;
const FILE_POINTS: usize = 2_000_000;
const MAX_ROBOTS: usize = 10_000;

#[derive(Clone, Copy)]
pub struct TrailPoint {
    /// The time is on this machine's clock.
    pub at: Millis,
    pub x: f32,
    pub y: f32,
    pub heading: f32,
}

#[derive(Default)]
pub struct Trail {
    points: VecDeque<TrailPoint>,
    pub frame: Option<Name>,
}

impl Trail {
    /// Lists the points up to this time, newest first.
    pub fn until(&self, time: Millis) -> impl Iterator<Item = &TrailPoint> {
        // A live map asks for the newest point of every robot in each frame, which needs no search.
        let end = match self.points.back().is_some_and(|newest| newest.at <= time) {
            true => self.points.len(),
            false => self.points.partition_point(|point| point.at <= time),
        };
        self.points.range(..end).rev()
    }
}

#[derive(Default)]
pub struct Trails(pub HashMap<Name, Trail>);

impl Trails {
    /// `ahead_ms` is how far the runner's clock is ahead.
    pub fn follow(&mut self, update: &Update, ahead_ms: Millis) {
        update.events().iter().for_each(|event| self.add_event(event, ahead_ms, LIVE_POINTS));
        if let Update::Telemetry(page) = update {
            page.robots.iter().for_each(|(id, it)| self.add(id, it, ahead_ms, LIVE_POINTS));
        }
    }

    pub fn add_from_file(&mut self, event: &Event) {
        self.add_event(event, 0, FILE_POINTS);
    }

    fn add_event(&mut self, event: &Event, ahead_ms: Millis, most: usize) {
        if let Body::RobotUpdated(robot) = &event.body {
            robot.telemetry.iter().for_each(|it| self.add(&robot.robot_id, it, ahead_ms, most));
        }
    }

    fn add(&mut self, robot_id: &str, telemetry: &Telemetry, ahead_ms: Millis, most: usize) {
        let has_room = self.0.len() < MAX_ROBOTS || self.0.contains_key(robot_id);
        let Some(pose) = telemetry.pose.as_ref().filter(|_| has_room) else { return };
        let [x, y, heading] = [pose.x, pose.y, pose.heading].map(|number| number as f32);
        let (at, share) = (pose.at.saturating_sub(ahead_ms), most / self.0.len().max(1));
        let trail = self.0.entry(robot_id.into()).or_default();
        let has_moved = |last: &TrailPoint| {
            (x - last.x).hypot(y - last.y) + (heading - last.heading).abs() > 0.02
        };
        if trail.until(at).next().is_none_or(has_moved) && x.is_finite() && y.is_finite() {
            let position = trail.points.partition_point(|point| point.at <= at);
            trail.points.insert(position, TrailPoint { at, x, y, heading });
            trail.points.drain(..trail.points.len().saturating_sub(share));
            trail.frame.clone_from(&pose.frame);
        }
    }
}
