//! Says in plain words what a dispatch would do.

use itertools::Itertools;

use super::{Dispatch, numbers::shown, reading};
use crate::protocol::json;

const LISTED: usize = 3;

impl Dispatch<'_> {
    /// Words that follow "asks to", such as `drive to (9, 1)` or `pick object: object "glass"`.
    pub fn summary(&self) -> String {
        let reading = self.reading();
        let speed = |magnitude: &reading::Magnitude| magnitude.clone()?.ok().filter(|it| *it > 0.0);
        let linear = speed(&reading.linear).map(|it| format!(" at {} m/s", shown(it)));
        let angular = speed(&reading.angular).map(|it| format!("turn at {} rad/s", shown(it)));
        let places = reading.destinations.iter().filter_map(|destination| {
            let point = destination.point.clone().ok()?;
            Some(match destination.frame.filter(|frame| !matches!(*frame, "" | "map")) {
                Some(frame) => format!("{point} in frame {frame}"),
                None => point.to_string(),
            })
        });
        let places = Vec::from_iter(places.unique());
        let more = if places.len() > LISTED { ", …" } else { "" };
        let drive = if reading.is_reversing { "reverse" } else { "drive" };
        match (linear, angular) {
            (linear, _) if reading.is_navigation && !places.is_empty() => {
                let places = places.iter().take(LISTED).join(", then ");
                format!("drive to {places}{more}{}", linear.unwrap_or_default())
            }
            _ if !reading.is_velocity => self.name_and_inputs(),
            (Some(linear), Some(angular)) => format!("{drive}{linear} and {angular}"),
            (Some(linear), None) => format!("{drive}{linear}"),
            (None, Some(angular)) => angular,
            (None, None) if reading.only_brakes() && self.is_planned => "stop".into(),
            (None, None) => self.name_and_inputs(),
        }
    }

    fn name_and_inputs(&self) -> String {
        let name = self.name().trim_start_matches("ros2_").replace('_', " ");
        let mut leaves = self.values().next().map(json::leaves).unwrap_or_default();
        leaves.retain(|(path, _)| path != "robot_id");
        let more = if leaves.len() > LISTED { ", …" } else { "" };
        let mut listed = leaves.iter().take(LISTED).map(|(path, value)| {
            format!("{} {}", &path[..path.floor_char_boundary(60)], reading::brief(value))
        });
        if leaves.is_empty() { name } else { format!("{name}: {}{more}", listed.join(", ")) }
    }
}
