//! Tests of the driver, with the test playing the MCP server.

use rmcp::{
    RoleClient,
    model::{ClientConfig, Implementation},
    service::{RunningService, serve_directly},
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::{driver::McpDriver, transport::LineTransport, *};
use crate::{
    control::source::StopScope,
    engine::{JsonObject, StepCall, StepFault, ToolReply},
    policy::ToolKind,
    sources::engine_source::Driver,
};

const BINDINGS: &str = r#"
    robots = [{ id = "amr" }]
    capabilities.drive = { velocity = ["x"], ok_if = "success" }
    capabilities.go = { timeout_seconds = 0.01 }
    stop = [
        { tool = "brake", after = "drive", ok_if = "success" },
        { tool = "abort", after = "go", ok_if = "success" },
    ]"#;

struct Script {
    stream: BufReader<DuplexStream>,
    _client: RunningService<RoleClient, ClientConfig>,
}

impl Script {
    /// Waits for a call of `tool`, and returns its id.
    async fn expect_call(&mut self, tool: &str) -> Value {
        loop {
            let mut line = String::new();
            self.stream.read_line(&mut line).await.unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            if message["params"]["name"] == tool {
                return message["id"].clone();
            }
        }
    }

    async fn answer(&mut self, id: Value, success: bool) {
        let text = json!({ "success": success }).to_string();
        let result = json!({ "content": [{ "type": "text", "text": text }] });
        let line = format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "result": result }));
        self.stream.write_all(line.as_bytes()).await.unwrap();
    }

    async fn serve(&mut self, tool: &str, success: bool) {
        let id = self.expect_call(tool).await;
        self.answer(id, success).await;
    }
}

fn connected() -> (McpDriver, Script) {
    let (near, far) = tokio::io::duplex(64 << 10);
    let config = ClientConfig::new(Default::default(), Implementation::new("test", "1"));
    let (input, output) = tokio::io::split(near);
    let client = serve_directly(config, LineTransport::new(input, output).0, None);
    let (_, peer) = watch::channel(Some(client.peer().clone()));
    let (listed, bindings) =
        (watch::channel(Default::default()).1, Bindings::parse(BINDINGS).unwrap());
    let tools = McpDriver::new(peer, listed, bindings.into(), Arc::default());
    (tools, Script { stream: BufReader::new(far), _client: client })
}

async fn step(
    tools: &McpDriver,
    capability: &str,
    only_stops: bool,
) -> Result<ToolReply, StepFault> {
    let call = StepCall {
        mission_id: "mn_1".into(),
        step_index: 0,
        attempt: 1,
        capability: capability.into(),
        inputs: JsonObject::new(),
        tool: capability.into(),
        args: JsonObject::new(),
        robot_id: None,
        kind: if only_stops { ToolKind::Stops } else { ToolKind::Acts },
        velocity: (capability == "drive" && !only_stops).then(String::new),
    };
    tools.dispatch(&call, "amr").await
}

/// Runs a cancel's stop sequence, and returns its description of what it sent.
async fn cancel(tools: &McpDriver, script: &mut Script) -> color_eyre::Result<String> {
    let answering = async {
        script.serve("brake", true).await;
        std::future::pending().await
    };
    let scope = StopScope::Missions(vec!["mn_1".into()]);
    tokio::select! {
        sent = tools.stop("amr", &scope) => sent,
        never = answering => never,
    }
}

#[tokio::test]
async fn a_velocity_counts_as_motion_until_a_zero_succeeds() {
    for (zeroed, sent) in [(false, "called brake"), (true, "no stop call applied")] {
        let (tools, mut script) = connected();
        tokio::join!(step(&tools, "drive", false), script.serve("drive", true)).0.unwrap();
        tokio::join!(step(&tools, "drive", true), script.serve("drive", zeroed)).0.unwrap();
        assert_eq!(cancel(&tools, &mut script).await.unwrap(), sent);
    }
}

#[tokio::test]
async fn a_velocity_outlasts_the_late_answer_to_an_earlier_stop_or_zero() {
    for tool in ["brake", "drive"] {
        let (tools, mut script) = connected();
        tokio::join!(step(&tools, "drive", false), script.serve("drive", true)).0.unwrap();
        let stopping = async {
            match tool {
                "brake" => drop(tools.stop("amr", &StopScope::Shutdown).await.unwrap()),
                _ => drop(step(&tools, "drive", true).await.unwrap()),
            }
        };
        tokio::join!(stopping, async {
            let late = script.expect_call(tool).await;
            tokio::join!(step(&tools, "drive", false), script.serve("drive", true)).0.unwrap();
            script.answer(late, true).await;
        });
        assert_eq!(cancel(&tools, &mut script).await.unwrap(), "called brake", "{tool}");
    }
}

#[tokio::test]
async fn a_goal_that_timed_out_is_tried_again_only_if_it_could_be_stopped() {
    for stopped in [true, false] {
        let (tools, mut script) = connected();
        let (outcome, ()) = tokio::join!(step(&tools, "go", false), script.serve("abort", stopped));
        assert_eq!(matches!(outcome.unwrap_err(), StepFault::Failed(_)), stopped);
    }
}
