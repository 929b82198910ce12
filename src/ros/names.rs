//! Decides which topics and actions belong to a robot, from its namespace and the user's flags.

use std::str::FromStr;

use color_eyre::eyre::{Report, Result, eyre};
use itertools::Itertools;

use super::Endpoint;
use crate::protocol::limits;

/// Nav2's actions that move the base. They are assumed if a robot's actions cannot be listed.
const USUAL_ACTIONS: [&str; 9] = [
    "navigate_to_pose",
    "navigate_through_poses",
    "follow_waypoints",
    "follow_path",
    "spin",
    "backup",
    "drive_on_heading",
    "dock_robot",
    "undock_robot",
];

#[derive(Clone, Debug, PartialEq)]
pub struct RobotSpec {
    pub robot_id: String,
    /// Where to connect, or why the robot cannot have a link.
    pub endpoint: Result<Endpoint, String>,
    /// Namespaces such as `/amr`, or `""` for none. Odometry and battery topics are in the first.
    pub namespaces: Vec<String>,
    /// The full names of the actions that the source is known to use.
    pub actions: Vec<String>,
    /// The full names of the velocity topics that the source is known to use.
    pub velocity_topics: Vec<String>,
}

/// A topic or an action as the user names it: `[ROBOT=]NAME`.
#[derive(Clone, Debug, PartialEq)]
pub struct GivenName {
    robot_id: Option<String>,
    /// The name is relative to the robot's namespace, unless it starts with a slash.
    name: String,
}

#[derive(Clone, Debug, Default)]
pub struct GivenNames {
    pub odometry: Vec<GivenName>,
    pub battery: Vec<GivenName>,
    pub velocity: Vec<GivenName>,
    pub actions: Vec<GivenName>,
    /// Actions whose goals reins never cancels, and does not count as movement.
    pub left_alone: Vec<GivenName>,
}

/// The full names of one robot's topics and actions.
#[derive(Clone, Debug, PartialEq)]
pub struct RobotNames {
    namespaces: Vec<String>,
    /// The namespaces of the other robots at the same endpoint.
    other_namespaces: Vec<String>,
    pub odometry: String,
    pub battery: String,
    pub velocity: Vec<String>,
    pub actions: Vec<String>,
    pub left_alone: Vec<String>,
    /// The actions that the user has named, to be cancelled or left alone.
    pub given_actions: Vec<String>,
}

fn is_ros_name(name: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|first: char| !first.is_ascii_digit())
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    name.len() <= limits::ID_BYTES && name.strip_prefix('/').unwrap_or(name).split('/').all(is_word)
}

/// Normalises `amr` or `/amr/` to `/amr`, and `/` to `""`. `None` if ROS would refuse the name.
pub fn namespace(text: &str) -> Option<String> {
    match text.trim().trim_matches('/') {
        "" => Some(String::new()),
        bare => is_ros_name(bare).then(|| format!("/{bare}")),
    }
}

/// If `name` is in `namespace`, returns the namespace's length, so that the closest match can win.
/// The empty namespace matches only top-level names, since deeper ones may be another robot's.
fn match_length(namespace: &str, name: &str) -> Option<usize> {
    let rest = name.strip_prefix(namespace)?.strip_prefix('/')?;
    (!namespace.is_empty() || !rest.contains('/')).then_some(namespace.len())
}

impl FromStr for GivenName {
    type Err = Report;

    fn from_str(text: &str) -> Result<Self> {
        let (robot_id, name) = match text.rsplit_once('=') {
            Some((robot_id, name)) => (Some(robot_id.trim().into()), name),
            None => (None, text),
        };
        match name.trim().trim_end_matches('/') {
            name if is_ros_name(name) => Ok(Self { robot_id, name: name.into() }),
            _ => {
                Err(eyre!("a ROS name has words of letters, digits and `_`, with `/` between them"))
            }
        }
    }
}

impl GivenName {
    /// Returns the full name on `robot`, or `None` if this name is meant for another robot.
    fn on(&self, robot: &RobotSpec, all: &[RobotSpec]) -> Option<String> {
        let is_absolute = self.name.starts_with('/');
        let is_meant = match &self.robot_id {
            Some(robot_id) => *robot_id == robot.robot_id,
            None => {
                !is_absolute || all.len() == 1 || RobotNames::standard(robot, all).owns(&self.name)
            }
        };
        let within = || format!("{}/{}", robot.namespace(), self.name);
        is_meant.then(|| if is_absolute { self.name.clone() } else { within() })
    }
}

impl RobotSpec {
    fn namespace(&self) -> &str {
        self.namespaces.first().map_or("", String::as_str)
    }
}

impl GivenNames {
    pub fn of(&self, robot: &RobotSpec, all: &[RobotSpec]) -> RobotNames {
        let given =
            |names: &[GivenName]| Vec::from_iter(names.iter().filter_map(|it| it.on(robot, all)));
        let standard = RobotNames::standard(robot, all);
        let velocity = robot.velocity_topics.iter().cloned().chain(standard.velocity.clone());
        let actions = robot.actions.iter().filter(|action| standard.owns(action)).cloned();
        RobotNames {
            odometry: given(&self.odometry).pop().unwrap_or(standard.odometry.clone()),
            battery: given(&self.battery).pop().unwrap_or(standard.battery.clone()),
            velocity: velocity.chain(given(&self.velocity)).unique().collect(),
            actions: actions.chain(given(&self.actions)).unique().collect(),
            left_alone: given(&self.left_alone),
            given_actions: [given(&self.actions), given(&self.left_alone)].concat(),
            ..standard
        }
    }

    /// Fails if any of the given names applies to none of these robots.
    pub fn check(&self, all: &[RobotSpec]) -> Result<()> {
        let Self { odometry, battery, velocity, actions, left_alone } = self;
        let mut names = [odometry, battery, velocity, actions, left_alone].into_iter().flatten();
        let robots = || all.iter().map(|robot| &robot.robot_id).take(12).join(", ");
        match names.find(|named| all.iter().all(|robot| named.on(robot, all).is_none())) {
            Some(GivenName { robot_id: Some(robot_id), name }) => {
                Err(eyre!("`{robot_id}={name}` names no robot; the robots are {}", robots()))
            }
            Some(GivenName { name, .. }) => {
                Err(eyre!("`{name}` is in no robot's namespace: write ROBOT={name}"))
            }
            None => Ok(()),
        }
    }
}

impl RobotNames {
    /// The robot's standard names, without any that the user or the source gave.
    fn standard(robot: &RobotSpec, all: &[RobotSpec]) -> Self {
        let is_neighbour = |other: &&RobotSpec| {
            other.robot_id != robot.robot_id && other.endpoint == robot.endpoint
        };
        let others = all.iter().filter(is_neighbour).flat_map(|other| other.namespaces.clone());
        let within = |name| format!("{}/{name}", robot.namespace());
        Self {
            namespaces: robot.namespaces.clone(),
            other_namespaces: others.collect(),
            odometry: within("odom"),
            battery: within("battery_state"),
            velocity: vec![within("cmd_vel")],
            actions: Vec::new(),
            left_alone: Vec::new(),
            given_actions: Vec::new(),
        }
    }

    pub fn namespace(&self) -> &str {
        self.namespaces.first().map_or("", String::as_str)
    }

    pub fn owns(&self, name: &str) -> bool {
        let closest =
            |namespaces: &[String]| namespaces.iter().filter_map(|it| match_length(it, name)).max();
        let own = closest(&self.namespaces);
        let given =
            self.actions.iter().chain(&self.velocity).chain([&self.odometry, &self.battery]);
        (own.is_some() && own >= closest(&self.other_namespaces))
            || given.into_iter().any(|it| it == name)
    }

    /// True if `name` may be this robot's, but the robot has no namespace by which to tell.
    pub fn is_ambiguous(&self, name: &str) -> bool {
        let is_others = self.other_namespaces.iter().any(|it| match_length(it, name).is_some());
        self.namespace().is_empty() && !self.owns(name) && !is_others
    }

    pub fn usual_actions(&self) -> impl Iterator<Item = String> {
        USUAL_ACTIONS.iter().map(|action| format!("{}/{action}", self.namespace()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ros::machine::tests::spec;

    fn named(texts: &[&str]) -> Vec<GivenName> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn a_name_belongs_to_the_closest_namespace() {
        let all =
            [spec("amr", "/amr"), spec("arm", "/amr/arm"), spec("amr2", "/amr2"), spec("base", "")];
        let owners = |name: &str| {
            let owning =
                all.iter().filter(|robot| GivenNames::default().of(robot, &all).owns(name));
            owning.map(|robot| &robot.robot_id).join(",")
        };
        let names = ["/amr/spin", "/amr/arm/move", "/amr2/a/b", "/spin", "/stranger/spin", "/amr"];
        assert_eq!(names.map(owners), ["amr", "arm", "amr2", "base", "", "base"]);
    }

    #[test]
    fn a_given_name_goes_to_the_robots_that_it_is_meant_for() {
        let all = [spec("amr", "/amr"), spec("arm", "/arm")];
        let names = GivenNames {
            odometry: named(&["odometry/filtered", "arm=/rail/odom"]),
            left_alone: named(&["/arm/grip"]),
            ..GivenNames::default()
        };
        let [amr, arm] = [0, 1].map(|robot| names.of(&all[robot], &all));
        assert_eq!([&amr.odometry, &arm.odometry], ["/amr/odometry/filtered", "/rail/odom"]);
        assert_eq!([amr.left_alone.len(), arm.left_alone.len()], [0, 1]);
        names.check(&all).unwrap();
        for (stray, cause) in [("agv=dock", "names no robot"), ("/lift", "ROBOT=/lift")] {
            let names = GivenNames { actions: named(&[stray]), ..GivenNames::default() };
            assert!(names.check(&all).unwrap_err().to_string().contains(cause));
        }
        assert!(
            ["", "a b", "amr=", "a//b", "9lives", "a-b"]
                .iter()
                .all(|it| it.parse::<GivenName>().is_err())
        );
    }
}
