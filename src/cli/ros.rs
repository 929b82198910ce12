//! The flags that configure the robot link, which is reins's own connection to ROS 2.

use std::path::PathBuf;

use color_eyre::eyre::{Result, bail, eyre};
use itertools::Itertools;

use super::Failure;
use crate::{
    protocol::{limits, robot_id},
    ros::{
        self, Endpoint, GivenName, GivenNames, MAX_DDS_ROBOTS, MAX_ROBOTS, RobotLinkSettings,
        RobotSpec,
    },
    tls,
};

pub const HEADING: &str =
    "ROS 2 names, as [ROBOT=]NAME; without a leading /, NAME is in each robot's namespace";
/// The id of a robot that has no namespace, unless the user gives it another.
const DEFAULT_ROBOT_ID: &str = "robot";

#[derive(clap::Args)]
pub struct RosOptions {
    /// Read odometry from this topic [default: odom]
    #[arg(long, value_name = "NAME")]
    odom_topic: Vec<GivenName>,
    /// Read the battery level from this topic [default: battery_state]
    #[arg(long, value_name = "NAME")]
    battery_topic: Vec<GivenName>,
    /// On a halt, send a zero velocity to this topic as well as to cmd_vel. Give the flag once for each topic
    #[arg(long, value_name = "NAME")]
    cmd_vel_topic: Vec<GivenName>,
    /// On a halt, cancel this action's goals as well as those of the actions that reins finds. Give the flag once for each action
    #[arg(long, value_name = "NAME")]
    action: Vec<GivenName>,
    /// Never cancel this action's goals, for example a gripper's. Give the flag once for each action
    #[arg(long, value_name = "NAME")]
    leave_action: Vec<GivenName>,
    /// Trust this PEM certificate for a wss:// rosbridge, instead of the system's certificates
    #[arg(long, value_name = "FILE", help_heading = None::<&str>)]
    ros_ca: Option<PathBuf>,
}

impl RosOptions {
    pub fn ca(&self) -> Option<PathBuf> {
        self.ros_ca.clone()
    }

    pub fn settings(self) -> Result<RobotLinkSettings, Failure> {
        let Self { odom_topic, battery_topic, cmd_vel_topic, action, leave_action, ros_ca } = self;
        ros_ca.as_deref().map(tls::certificates).transpose().map_err(Failure::usage)?;
        let names = GivenNames {
            odometry: odom_topic,
            battery: battery_topic,
            velocity: cmd_vel_topic,
            actions: action,
            left_alone: leave_action,
        };
        Ok(RobotLinkSettings { names, infers_goals: false, ca: ros_ca })
    }
}

/// `--ros`, with the flags that go with it.
pub struct LinkFlags {
    pub endpoint: Endpoint,
    pub robots: Option<String>,
    pub options: RosOptions,
}

impl LinkFlags {
    /// Checks the flags, and lists the robots to connect to. `others` are the ids of robots that
    /// the source already knows, which are included too.
    pub fn resolve(
        self,
        others: &[String],
    ) -> Result<(RobotLinkSettings, Vec<RobotSpec>), Failure> {
        let specs =
            robots(Some(&self.endpoint), self.robots.as_deref(), others).map_err(Failure::usage)?;
        let settings = self.options.settings()?;
        settings.names.check(&specs).map_err(Failure::usage)?;
        Ok((RobotLinkSettings { infers_goals: true, ..settings }, specs))
    }
}

/// Lists the robots in `--robots ID[=NAMESPACE],…`, followed by those in `others` that it omits. If
/// both are empty, returns one robot with no namespace. Without an endpoint, an id need not be one.
pub fn robots(
    endpoint: Option<&Endpoint>,
    listed: Option<&str>,
    others: &[String],
) -> Result<Vec<RobotSpec>> {
    let items = listed.iter().flat_map(|list| list.split(',')).filter_map(robot_id);
    let mut pairs = Vec::from_iter(items.map(|item| match item.split_once('=') {
        Some((id, namespace)) => (id.trim(), namespace),
        None if item == "/" => (DEFAULT_ROBOT_ID, item),
        None => (item.trim_matches('/'), item),
    }));
    if listed.is_some() && pairs.is_empty() {
        bail!("--robots is empty: give ids such as amr,arm");
    }
    let unlisted = others.iter().filter(|other| pairs.iter().all(|(id, _)| id != other));
    pairs.extend(Vec::from_iter(unlisted.map(|id| (id.as_str(), id.as_str()))));
    if pairs.is_empty() {
        pairs.push((DEFAULT_ROBOT_ID, ""));
    }
    let is_dds = matches!(endpoint, Some(Endpoint::Dds { .. }));
    let most = if is_dds { MAX_DDS_ROBOTS } else { MAX_ROBOTS };
    if pairs.len() > most {
        let transport = endpoint.map_or("MCP", Endpoint::transport);
        bail!("one runner links to at most {most} robots over {transport}");
    }
    let specs = pairs.into_iter().unique().map(|(id, namespace)| {
        if id.is_empty() || id.len() > limits::ID_BYTES {
            bail!("a robot's id is 1 to {} bytes long", limits::ID_BYTES);
        }
        let unchecked = endpoint.is_none().then(|| format!("/{namespace}"));
        let namespace = ros::namespace(namespace).or(unchecked).ok_or_else(|| {
            eyre!(
                "`{}` cannot be a ROS namespace, which has letters, digits, `_` and `/`: \
                 write --robots {id}=NAMESPACE, or {id}=/ for none",
                namespace.trim()
            )
        })?;
        let (robot_id, endpoint) = (id.into(), endpoint.cloned().ok_or("there is no --ros".into()));
        Ok(RobotSpec {
            robot_id,
            endpoint,
            namespaces: vec![namespace],
            actions: Vec::new(),
            velocity_topics: Vec::new(),
        })
    });
    let specs: Vec<RobotSpec> = specs.try_collect()?;
    let clash = specs
        .iter()
        .tuple_combinations()
        .find(|(a, b)| a.robot_id == b.robot_id || a.namespaces == b.namespaces);
    match clash {
        Some((a, b)) if a.robot_id == b.robot_id => {
            Err(eyre!("--robots gives `{}` two namespaces", a.robot_id))
        }
        Some((a, b)) => {
            Err(eyre!("--robots gives `{}` and `{}` the same namespace", a.robot_id, b.robot_id))
        }
        None => Ok(specs),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(listed: Option<&str>, others: &[String]) -> Result<String> {
        let specs =
            robots(Some(&Endpoint::Dds { domain: 0, is_local_only: true }), listed, others)?;
        Ok(specs.iter().map(|spec| format!("{}:{}", spec.robot_id, spec.namespaces[0])).join(" "))
    }

    #[test]
    fn an_id_is_its_namespace_unless_the_user_says_otherwise() {
        assert_eq!(parsed(Some("amr, /arm,amr,"), &[]).unwrap(), "amr:/amr arm:/arm");
        assert_eq!(
            parsed(Some("amr-1=fleet/amr_1,base=/"), &[]).unwrap(),
            "amr-1:/fleet/amr_1 base:"
        );
        assert_eq!(parsed(Some("arm="), &["amr".into(), "arm".into()]).unwrap(), "arm: amr:/amr");
        assert_eq!(parsed(None, &[]).unwrap(), parsed(Some("/"), &[]).unwrap());
    }

    #[test]
    fn a_wrong_list_of_robots_is_refused_with_its_cause() {
        let many = (0..=MAX_DDS_ROBOTS).map(|n| format!("r{n}")).join(",");
        for (listed, cause) in [
            ("amr-1", "amr-1=NAMESPACE"),
            ("3", "cannot be a ROS namespace"),
            (" ,", "is empty"),
            ("=amr", "1 to 256 bytes"),
            ("a=x,b=x", "the same namespace"),
            ("a=x,a=y", "two namespaces"),
            (&many, "at most 16"),
        ] {
            assert!(parsed(Some(listed), &[]).unwrap_err().to_string().contains(cause), "{listed}");
        }
    }
}
