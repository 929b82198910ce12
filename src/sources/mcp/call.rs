//! One call of a tool, from its request to its result, through a task if the server makes one.

use std::time::Duration;

use color_eyre::eyre::{OptionExt, Result, eyre};
use futures_util::{FutureExt, future::BoxFuture};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientRequest, CustomRequest, CustomResult, ServerResult},
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::server::{PeerWatch, is_stateless};
use crate::{
    engine::{JsonObject, ToolReply},
    mcp_http::OUTCOME_UNKNOWN,
    protocol::Picture,
};

const DOWN: &str = "the MCP server is down, and is being started again";
/// The limits on the wait between two looks at a task. The server chooses within them.
const MIN_POLL: Duration = Duration::from_millis(20);
const MAX_POLL: Duration = Duration::from_secs(5);
const DEFAULT_POLL_MS: u64 = 500;
/// How long a cancel waits to hear the id of a task that is still being created.
const CREATION_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server returned a protocol error, so the tool is not running.
    #[error("{0}")]
    Refused(String),
    /// No usable answer came, so the tool may have run or may still be running.
    #[error("{0}")]
    Lost(String),
}

/// A call in flight. Dropping it before the answer cancels it.
pub struct SentCall {
    peer: Peer<RoleClient>,
    stage: Option<Stage>,
}

enum Stage {
    Asked { request: Box<RequestHandle<RoleClient>>, asks_for_task: bool },
    Task { id: Value, result: BoxFuture<'static, Result<Value, CallError>> },
}

impl SentCall {
    pub async fn send(
        peer: &PeerWatch,
        tool: &str,
        args: JsonObject,
        needs_task: bool,
    ) -> Result<Self> {
        tracing::debug!(tool, "calling a tool");
        let peer = peer.borrow().clone().ok_or_eyre(DOWN)?;
        let mut params = json!({ "name": tool, "arguments": args });
        // A stateless server decides for itself when to make a task.
        let asks_for_task = needs_task && !is_stateless(&peer);
        if asks_for_task {
            params["task"] = json!({});
        }
        let request = send(&peer, "tools/call", params).await.map_err(|_| eyre!(DOWN))?.into();
        Ok(Self { peer, stage: Some(Stage::Asked { request, asks_for_task }) })
    }

    /// Waits for the answer. Cancel-safe.
    pub async fn reply(&mut self) -> Result<ToolReply, CallError> {
        loop {
            let result = match &mut self.stage {
                Some(Stage::Asked { request, .. }) => answer(request).await,
                // A task that reins has lost sight of stays here, to be cancelled on drop.
                Some(Stage::Task { result, .. }) => match result.await {
                    Err(CallError::Lost(cause)) => return Err(CallError::Lost(cause)),
                    ended => ended,
                },
                None => Err(CallError::Lost("the call has already ended".into())),
            };
            let was_task = matches!(self.stage.take(), Some(Stage::Task { .. }));
            let result = result?;
            let Some(task) = created_task(&result).filter(|_| !was_task) else {
                return read_result(result);
            };
            let result = follow(self.peer.clone(), task.clone()).boxed();
            self.stage = Some(Stage::Task { id: task["taskId"].clone(), result });
        }
    }

    pub async fn cancel(mut self) {
        if let Some(stage) = self.stage.take() {
            stage.cancel(self.peer.clone()).await;
        }
    }
}

impl Drop for SentCall {
    fn drop(&mut self) {
        if let (Some(stage), Ok(runtime)) =
            (self.stage.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(stage.cancel(self.peer.clone()));
        }
    }
}

impl Stage {
    /// Never waits for the server, since the stop sequence comes next.
    async fn cancel(self, peer: Peer<RoleClient>) {
        let cancel_task = move |id: Value| async move {
            let cancelling = request(&peer, "tasks/cancel", json!({ "taskId": id }));
            if !matches!(timeout(CREATION_TIMEOUT, cancelling).await, Ok(Ok(_))) {
                tracing::warn!("a task could not be cancelled");
            }
        };
        match self {
            Self::Task { id, .. } => drop(tokio::spawn(cancel_task(id))),
            // Cancelling the request would leave the task running, under an id that nobody knows.
            Self::Asked { mut request, asks_for_task: true } => {
                tokio::spawn(async move {
                    if let Ok(Ok(result)) = timeout(CREATION_TIMEOUT, answer(&mut request)).await
                        && let Some(task) = created_task(&result)
                    {
                        cancel_task(task["taskId"].clone()).await;
                    }
                });
            }
            Self::Asked { request, .. } => {
                drop(request.cancel(Some("stopped by reins".into())).await)
            }
        }
    }
}

async fn send(
    peer: &Peer<RoleClient>,
    method: &str,
    params: Value,
) -> Result<RequestHandle<RoleClient>, ServiceError> {
    let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
    peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await
}

/// Sends any request, and returns its result as the server wrote it.
pub async fn request(
    peer: &Peer<RoleClient>,
    method: &str,
    params: Value,
) -> Result<Value, CallError> {
    answer(&mut send(peer, method, params).await.map_err(|_| CallError::Lost(DOWN.into()))?).await
}

async fn answer(request: &mut RequestHandle<RoleClient>) -> Result<Value, CallError> {
    match (&mut request.rx).await {
        Ok(Ok(ServerResult::CustomResult(CustomResult(result)))) => Ok(result),
        Ok(Ok(_)) => Ok(Value::Null),
        Ok(Err(ServiceError::McpError(error))) if error.code.0 == OUTCOME_UNKNOWN => {
            Err(CallError::Lost(error.message.into()))
        }
        Ok(Err(ServiceError::McpError(error))) => {
            Err(CallError::Refused(format!("{} (MCP error {})", error.message, error.code.0)))
        }
        Err(_) | Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
            let message = "the MCP server ended during the call, and is being started again";
            Err(CallError::Lost(message.into()))
        }
        Ok(Err(error)) => Err(CallError::Lost(error.to_string())),
    }
}

/// MCP 2025-11-25 puts a task in a field of the result. In later versions, the result is the task.
fn created_task(result: &Value) -> Option<&Value> {
    let task = if result["resultType"] == "task" { result } else { &result["task"] };
    task["taskId"].is_string().then_some(task)
}

/// Looks at a task until it ends, and returns the tool's result.
async fn follow(peer: Peer<RoleClient>, mut task: Value) -> Result<Value, CallError> {
    let params = json!({ "taskId": task["taskId"] });
    let lost = |error| CallError::Lost(format!("the tool's task cannot be followed: {error}"));
    let mut wait = Duration::ZERO;
    loop {
        sleep(wait).await;
        let interval = task["pollIntervalMs"].as_u64().or(task["pollInterval"].as_u64());
        wait = Duration::from_millis(interval.unwrap_or(DEFAULT_POLL_MS)).clamp(MIN_POLL, MAX_POLL);
        task = request(&peer, "tasks/get", params.clone()).await.map_err(lost)?;
        let cause = task["error"]["message"].as_str().or(task["statusMessage"].as_str());
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        let failed = CallError::Refused(format!("the tool's task failed{cause}"));
        return match (task["status"].as_str().unwrap_or_default(), is_stateless(&peer)) {
            ("working", _) => continue,
            ("completed", true) => Ok(task["result"].take()),
            ("completed", false) => request(&peer, "tasks/result", params).await,
            ("failed", true) => Err(failed),
            ("failed", false) => {
                let result = request(&peer, "tasks/result", params).await.ok();
                result.filter(|result| result["isError"] == true).ok_or(failed)
            }
            ("cancelled", _) => {
                Err(CallError::Refused(format!("the tool's task was cancelled{cause}")))
            }
            ("input_required", _) => Err(CallError::Lost(NEEDS_INPUT.into())),
            (other, _) => {
                Err(CallError::Lost(format!("the tool's task has the unknown status `{other}`")))
            }
        };
    }
}

const NEEDS_INPUT: &str = "the tool asks for more input, which a mission cannot give";

fn read_result(mut result: Value) -> Result<ToolReply, CallError> {
    if result["resultType"] == "input_required" {
        return Err(CallError::Refused(NEEDS_INPUT.into()));
    }
    if ["content", "structuredContent", "isError"].iter().all(|key| result[key].is_null()) {
        return Err(CallError::Lost("the MCP server's answer is no tool result".into()));
    }
    let outputs = serde_json::from_value(result["structuredContent"].take()).ok();
    let blocks = |kind: &'static str| {
        result["content"].as_array().into_iter().flatten().filter(move |it| it["type"] == kind)
    };
    let texts = Vec::from_iter(blocks("text").filter_map(|block| block["text"].as_str()));
    // The inspector shows one picture of a step, so only the first is kept.
    let picture = blocks("image").find_map(|image| {
        let base64 = image["data"].as_str()?;
        Some((Picture::new(image["mimeType"].as_str()?, base64).into(), base64.into()))
    });
    Ok(ToolReply { text: texts.join("\n"), outputs, is_error: result["isError"] == true, picture })
}
