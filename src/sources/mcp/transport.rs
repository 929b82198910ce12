//! Carries rmcp's messages as lines. rmcp's own transport skips a line that it cannot read, and the
//! call that the line answers would then wait for ever.

use std::{
    collections::{HashMap, VecDeque},
    io,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream::BoxStream};
use rmcp::{
    ErrorData, RoleClient,
    model::{
        ClientJsonRpcMessage, ClientRequest, CustomResult, ErrorCode, JsonRpcMessage, RequestId,
        ServerJsonRpcMessage, ServerResult,
    },
};
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Notify, mpsc},
};
use tokio_util::bytes::Bytes;

use crate::{
    lines,
    mcp_http::OUTCOME_UNKNOWN,
    mcp_reply,
    protocol::json::{parse_foreign, without_position},
};

const MAX_UNWRITTEN_LINES: usize = 64;
const MAX_UNREPORTED: usize = 8;
/// How long a server gets to end after its input does. Over HTTP, this is when the session is ended.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// What the transport has noticed, besides answers.
pub struct Observed {
    pub tools_changed: Arc<Notify>,
    /// A message for each answer that could not be read. It closes when the server ends.
    pub unreadable: mpsc::Receiver<String>,
}

pub struct LineTransport {
    input: BoxStream<'static, Bytes>,
    output: Option<mpsc::Sender<Bytes>>,
    /// The unanswered requests, and whether each is a custom one, whose result is kept as it came.
    /// rmcp's own types leave out what only earlier versions of MCP have, such as their tasks.
    open: HashMap<RequestId, bool>,
    received: VecDeque<ServerJsonRpcMessage>,
    tools_changed: Arc<Notify>,
    unreadable: mpsc::Sender<String>,
}

impl LineTransport {
    pub fn new(
        input: impl AsyncRead + Send + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, Observed) {
        let (lines, unwritten) = mpsc::channel(MAX_UNWRITTEN_LINES);
        tokio::spawn(lines::write(unwritten, output));
        // A line over the limit ends the connection, which fails every call.
        let input = lines::raw(input).scan((), |(), line| std::future::ready(line.ok()));
        let (unreadable, reports) = mpsc::channel(MAX_UNREPORTED);
        let (open, received, tools_changed): (_, _, Arc<Notify>) = Default::default();
        let observed = Observed { tools_changed: tools_changed.clone(), unreadable: reports };
        let (input, output) = (input.fuse().boxed(), Some(lines));
        (Self { input, output, open, received, tools_changed, unreadable }, observed)
    }

    fn read(&mut self, line: &[u8]) {
        let line = mcp_reply::message_in(line);
        let message = parse_foreign(&String::from_utf8_lossy(line));
        match message.and_then(|message| self.convert(message)) {
            Ok(message) => self.received.push_back(message),
            Err(error) => {
                tracing::debug!(
                    bytes = line.len(),
                    "the MCP server wrote a line that is no message"
                );
                if let Some(id) = mcp_reply::id_of_unreadable(line) {
                    self.fail(RequestId::deserialize(id).ok(), &without_position(&error));
                }
            }
        }
    }

    fn convert(&mut self, mut message: Value) -> serde_json::Result<ServerJsonRpcMessage> {
        if message["method"] == "notifications/tools/list_changed" {
            self.tools_changed.notify_one();
        }
        let id =
            RequestId::deserialize(&message["id"]).ok().filter(|_| message["method"].is_null());
        let is_custom = id.as_ref().is_some_and(|id| self.open.get(id) == Some(&true));
        let converted = match (&id, message.get_mut("result").filter(|it| !it.is_null())) {
            (Some(id), Some(result)) if is_custom => {
                let result = ServerResult::CustomResult(CustomResult(result.take()));
                JsonRpcMessage::response(result, id.clone())
            }
            _ => serde_json::from_value(message)?,
        };
        id.map(|id| self.open.remove(&id));
        Ok(converted)
    }

    /// Fails the request that an unreadable line answers. With no id, that may be any of them.
    fn fail(&mut self, id: Option<RequestId>, cause: &str) {
        let cause = format!("the MCP server's answer cannot be read: {cause}");
        let _ = self.unreadable.try_send(cause.clone());
        let is_meant = |open: &RequestId, is_custom: &mut bool| {
            id.as_ref().map_or(*is_custom, |id| id == open)
        };
        for (id, _) in self.open.extract_if(is_meant) {
            let error = ErrorData::new(ErrorCode(OUTCOME_UNKNOWN), cause.clone(), None);
            self.received.push_back(JsonRpcMessage::error(error, Some(id)));
        }
    }
}

impl rmcp::transport::Transport<RoleClient> for LineTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        match &message {
            JsonRpcMessage::Request(sent) => {
                let is_custom = matches!(sent.request, ClientRequest::CustomRequest(_));
                self.open.insert(sent.id.clone(), is_custom);
            }
            JsonRpcMessage::Notification(sent) => {
                if let rmcp::model::ClientNotification::CancelledNotification(cancel) =
                    &sent.notification
                {
                    cancel.params.request_id.as_ref().map(|id| self.open.remove(id));
                }
            }
            _ => {}
        }
        let (output, line) = (self.output.clone(), serde_json::to_vec(&message));
        async move {
            let output = output.ok_or(io::ErrorKind::BrokenPipe)?;
            output.send(line?.into()).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.received.is_empty() {
            let line = tokio::select! {
                biased;
                line = self.input.next() => line?,
                () = self.output.as_ref()?.closed() => return None,
            };
            self.read(&line);
        }
        self.received.pop_front()
    }

    async fn close(&mut self) -> io::Result<()> {
        if self.output.take().is_some_and(|output| !output.is_closed()) {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.input.by_ref().count()).await;
        }
        Ok(())
    }
}
