//! Judges what a robot is measured to be doing, as opposed to what it is asked to do.

use super::{Dispatch, Policy, numbers::shown, zone::Point};
use crate::protocol::{Millis, Pose, Telemetry};

/// A robot that broke a zone is clear of it only from this distance, so that noise in its
/// odometry does not halt it again as it is driven out.
const CLEAR_METRES: f64 = 0.1;
const MAX_POSE_AGE_MS: Millis = 3_000;

/// A limit that a robot is breaking, or has not yet got clear of.
#[derive(Debug, PartialEq)]
pub struct Breach {
    /// The zone's name, or `None` for a speed.
    pub zone: Option<String>,
    /// What is wrong, or `None` if the robot is only close to the zone.
    pub fault: Option<String>,
    /// How far the robot is past the zone's outline, in metres. It is 0 for a speed.
    pub metres: f64,
}

impl Policy {
    pub fn breaches(&self, robot_id: &str, telemetry: &Telemetry) -> Vec<Breach> {
        let mut breaches = Vec::new();
        if let Some(pose) = &telemetry.pose {
            let point = Point { x: pose.x, y: pose.y };
            let judged = |margin| {
                let faults = self.zone_faults(robot_id, point, margin);
                faults.filter(|(zone, _)| zone.check_frame(pose.frame.as_deref()).is_ok())
            };
            breaches.extend(judged(CLEAR_METRES).map(|(near, _)| {
                let fault = judged(0.0).find(|(zone, _)| *zone == near);
                let frame = pose.frame.as_ref().map(|it| format!(" in frame `{it}`"));
                let frame = frame.unwrap_or_default();
                let fault = fault.map(|(_, fault)| format!("{fault}, as measured{frame}"));
                let metres = fault.as_ref().map_or(0.0, |_| near.polygon.depth(point).abs());
                Breach { zone: Some(near.name.clone()), fault, metres }
            }));
        }
        let speeds = telemetry.speed.into_iter().flat_map(|speed| {
            [
                ("max_speed", self.max_speed(), speed.linear, "m/s"),
                ("max_angular_speed", self.max_angular_speed(), speed.angular, "rad/s"),
            ]
        });
        for (key, limit, speed, unit) in speeds {
            if let Some(limit) = limit.filter(|limit| speed > limit * self.overspeed_factor()) {
                let (speed, limit) = (shown(speed), shown(limit));
                let fault = format!("{key}: measured at {speed} {unit}, and the limit is {limit}");
                breaches.push(Breach { zone: None, fault: Some(fault), metres: 0.0 });
            }
        }
        breaches
    }

    /// Says why a zone cannot be judged by this pose, if one cannot.
    pub fn unjudged_pose(&self, robot_id: &str, pose: &Pose) -> Option<String> {
        let mut checks = self.zones(robot_id).map(|zone| zone.check_frame(pose.frame.as_deref()));
        let cause = checks.find_map(Result::err)?;
        Some(format!("the robot's position cannot be judged, as {cause}"))
    }

    /// Says why nothing would notice if this dispatch's velocity took the robot past a zone.
    pub fn unjudged_velocity(&self, dispatch: &Dispatch) -> Option<String> {
        self.zones(dispatch.robot_id).next().filter(|_| dispatch.reading().is_velocity)?;
        let pose = dispatch.telemetry.and_then(|telemetry| telemetry.pose.as_ref());
        match pose.filter(|pose| (dispatch.now - pose.at).abs() <= MAX_POSE_AGE_MS) {
            Some(pose) => self.unjudged_pose(dispatch.robot_id, pose),
            None => {
                Some("the robot's position cannot be judged, as it is not reporting one".into())
            }
        }
    }
}
