//! What reins knows of ros-mcp, so that it needs no `--tools` file.

use serde_json::{Value, json};

use crate::{
    policy::ToolKind,
    ros::Endpoint,
    socket,
    sources::attach::{
        proxy::Redirect,
        relay::operation::{is_zero_twist, service_kind},
    },
};

/// This call is the only way to tell ros-mcp where rosbridge is.
pub const CONNECT: &str = "connect_to_robot";
const PUBLISH: &str = "publish_once";
const STREAM: &str = "publish_for_durations";
/// A server that has all of these is taken for ros-mcp, whatever it calls itself.
pub const TOOLS: [&str; 3] = [CONNECT, PUBLISH, STREAM];
const DEFAULT_HOST: &str = "127.0.0.1";
const DEFAULT_PORT: u16 = 9090;

/// The kind of a call whose annotation would mislead.
pub fn kind(tool: &str, arguments: &Value) -> Option<ToolKind> {
    let stops_if = |is_zero: bool| is_zero.then_some(ToolKind::Stops);
    match tool {
        CONNECT => Some(ToolKind::Reads),
        "cancel_action_goal" => Some(ToolKind::Stops),
        "call_service" => Some(service_kind(arguments["service_name"].as_str()?)),
        PUBLISH => stops_if(is_zero_twist(&arguments["msg"])),
        STREAM => stops_if(arguments["messages"].as_array()?.iter().all(is_zero_twist)),
        _ => None,
    }
}

pub fn connect_arguments(relay_port: u16) -> Value {
    json!({ "ip": "127.0.0.1", "port": relay_port })
}

/// Sends the agent's `connect_to_robot` to the relay. Any address but the supervised robot's is
/// refused, or the agent would drive this robot in the belief that it is another.
pub fn redirect(arguments: &Value, bridge: &Endpoint, relay_port: u16) -> Result<Redirect, String> {
    let text = |name: &str, default: String| match &arguments[name] {
        Value::Null => default,
        Value::String(text) => text.trim().to_ascii_lowercase(),
        other => other.to_string(),
    };
    let host = text("ip", DEFAULT_HOST.into()).replace("localhost", DEFAULT_HOST);
    let port = text("port", DEFAULT_PORT.to_string()).parse().ok();
    let is_the_bridge = matches!(bridge, Endpoint::Rosbridge(url)
        if socket::bare_host(url).to_ascii_lowercase().replace("localhost", DEFAULT_HOST) == host
            && port == url.port_u16().or(port));
    let is_unchosen =
        host == DEFAULT_HOST && [Some(DEFAULT_PORT), Some(relay_port)].contains(&port);
    if !is_the_bridge && !is_unchosen {
        return Err(format!(
            "your messages already go to the robot at {bridge}, and only a human can choose another address. Carry on with that robot, or tell the user"
        ));
    }
    let note = format!("Your messages go to the robot at {bridge}, through the relay of reins.");
    Ok(Redirect { arguments: connect_arguments(relay_port), note })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connect_to_robot_leads_to_the_relay_or_nowhere() {
        let bridge = Endpoint::rosbridge("ws://AMR.local:9091").unwrap();
        let port =
            |arguments| redirect(&arguments, &bridge, 7).map(|it| it.arguments["port"].clone());
        for same in [
            Value::Null,
            json!({ "ip": "amr.local", "port": "9091" }),
            json!({ "ip": "localhost", "port": 9090 }),
            json!({ "port": 7 }),
        ] {
            assert_eq!(port(same), Ok(7.into()));
        }
        for other in
            [json!({ "ip": "amr.local" }), json!({ "ip": "10.0.0.9" }), json!({ "port": 1 })]
        {
            assert!(port(other).unwrap_err().contains("already go to"));
        }
    }
}
