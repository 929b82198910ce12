//! The client's side: POSTs each line to the server, and writes the server's messages as lines.

mod connections;
mod failure;
mod messages;
mod remote;

use std::{collections::HashMap, sync::Arc, time::Duration};

use connections::Outgoing;
use failure::Failure;
use futures_util::StreamExt;
use hyper::{Method, body::Bytes};
use remote::Remote;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, DuplexStream},
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    PIPE_BYTES, ServerUrl, headers, locked,
    message::{self, CANCELLED, HEADER_MISMATCH, INITIALIZE, INITIALIZED},
};
use crate::{lines, protocol::json::is_same};

/// Each request in flight has a connection, and a process often may have only 1,024 open files.
const MAX_REQUESTS: usize = 512;
/// The room beyond that is for cancellations and answers.
const MAX_MESSAGES: usize = MAX_REQUESTS + 128;
const MAX_UNREAD_LINES: usize = 16;
/// In a session, a server may ignore a cancellation and answer after all, or may never answer.
const LATE_ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// At the end, the last lines get this long to go out, and then so does the DELETE.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

/// Connects as each line is written, so a server that is down fails requests and never ends the
/// stream. To end the session, shut the stream down, and read it to its end before the process exits.
pub fn connect(url: ServerUrl) -> DuplexStream {
    let (near, far) = tokio::io::duplex(PIPE_BYTES);
    let (input, output) = tokio::io::split(far);
    let (lines, unread) = mpsc::channel(MAX_UNREAD_LINES);
    let remote = Arc::new(Remote::new(url, lines));
    tokio::spawn(lines::write(unread, output));
    tokio::spawn(async move {
        tokio::select! {
            () = Client::new(remote.clone()).run(input) => {}
            () = remote.listen() => {}
        }
        let _ = timeout(CLOSE_TIMEOUT, remote.close()).await;
    });
    near
}

/// Messages are written in the order of their lines, so that a stop cannot overtake the call that
/// it should end. Only `initialize` and `notifications/initialized` are also waited for.
struct Turn {
    previous: oneshot::Receiver<()>,
    /// Dropping this lets the next message go.
    own: oneshot::Sender<()>,
}

struct OpenRequest {
    is_stateless: bool,
    /// Takes how much longer to wait for the answer.
    give_up: oneshot::Sender<Duration>,
}

struct Client {
    remote: Arc<Remote>,
    tasks: JoinSet<()>,
    /// By the text of the request's id.
    open: HashMap<String, OpenRequest>,
    last_turn: oneshot::Receiver<()>,
    is_stateless: bool,
}

impl Client {
    fn new(remote: Arc<Remote>) -> Self {
        let (tasks, open, last_turn) = (JoinSet::new(), HashMap::new(), oneshot::channel().1);
        Self { remote, tasks, open, last_turn, is_stateless: false }
    }

    async fn run(mut self, input: impl AsyncRead + Unpin) {
        let mut lines = lines::raw(input);
        while let Some(Ok(line)) = lines.next().await {
            while self.tasks.try_join_next().is_some() {}
            if self.tasks.len() >= MAX_MESSAGES {
                self.tasks.join_next().await;
            }
            self.open.retain(|_, request| !request.give_up.is_closed());
            if let Err(error) = self.start(line) {
                self.remote.emit(error.to_string()).await;
            }
        }
        let _ = timeout(CLOSE_TIMEOUT, self.last_turn).await;
    }

    fn next_turn(&mut self) -> Turn {
        let (own, next) = oneshot::channel();
        Turn { previous: std::mem::replace(&mut self.last_turn, next), own }
    }

    /// The error is the answer to a line that cannot be sent.
    fn start(&mut self, line: Bytes) -> Result<(), Value> {
        let remote = self.remote.clone();
        let message = match message::parse(&line) {
            Ok(message) if message.is_object() => message,
            _ if line.trim_ascii().is_empty() => return Ok(()),
            _ => {
                return Err(message::error(
                    &Value::Null,
                    message::INVALID_REQUEST,
                    message::ONE_OBJECT,
                ));
            }
        };
        let Some(id) = message::request_id(&message).cloned() else {
            self.start_notification(line, message);
            return Ok(());
        };
        if self.tasks.len() >= MAX_REQUESTS {
            let full = Failure::NotDelivered(format!("already has {MAX_REQUESTS} requests open"));
            return Err(full.answer(&id, &remote.connections.url));
        }
        self.is_stateless = message::stateless_version(&message).is_some();
        let ((give_up, given_up), turn) = (oneshot::channel(), self.next_turn());
        self.open.insert(id.to_string(), OpenRequest { is_stateless: self.is_stateless, give_up });
        self.tasks.spawn(async move {
            let mut asking = Box::pin(request(&remote, line, &message, turn));
            let outcome = tokio::select! {
                outcome = &mut asking => outcome,
                Ok(wait) = given_up => {
                    tokio::select! { () = sleep(wait) => {}, _ = asking => {} }
                    return;
                }
            };
            if let Err(failure) = outcome {
                tracing::warn!(method = message::method(&message), "an HTTP request failed");
                let answer = failure.answer(&id, &remote.connections.url);
                // The schema of the tool has changed, or the client never listed it. The call is not
                // sent again, since a stop may have followed it, but the next one will be right.
                if answer["error"]["code"] == HEADER_MISMATCH {
                    let _ = remote.learn_tools(&message).await;
                }
                remote.emit(answer.to_string()).await;
            }
        });
        Ok(())
    }

    /// Also sends the client's answers to the server's requests.
    fn start_notification(&mut self, line: Bytes, message: Value) {
        let is_cancel = message::method(&message) == CANCELLED;
        let request_id = message["params"]["requestId"].to_string();
        let cancelled = is_cancel.then(|| self.open.remove(&request_id)).flatten();
        let is_stateless = cancelled.as_ref().map_or(self.is_stateless, |it| it.is_stateless);
        let (remote, Turn { previous, own }) = (self.remote.clone(), self.next_turn());
        self.tasks.spawn(async move {
            let _ = previous.await;
            let session = remote.session_headers();
            if let Some(OpenRequest { give_up, .. }) = cancelled {
                // With no session, the server can tell which request is meant only by the hang-up.
                let can_wait = !is_stateless && session.contains_key(headers::SESSION);
                let _ = give_up.send(if can_wait { LATE_ANSWER_TIMEOUT } else { Duration::ZERO });
            }
            let headers = match is_stateless {
                true if is_cancel => return,
                true => locked(&remote.argument_headers).for_request(&message),
                false => session,
            };
            let is_initialized = message::method(&message) == INITIALIZED;
            let (_held, written) =
                if is_initialized { (Some(own), None) } else { (None, Some(own)) };
            let outgoing = Outgoing { written, ..Outgoing::new(Method::POST, headers, line) };
            if remote.tell(None, outgoing).await.is_err() {
                tracing::warn!(method = message::method(&message), "an HTTP notification failed");
            }
            if is_initialized {
                remote.initialized.notify_one();
            }
        });
    }
}

async fn request(remote: &Remote, line: Bytes, request: &Value, turn: Turn) -> Result<(), Failure> {
    // Dialling comes before the turn, so that no request waits for another's connection as well.
    let connection = remote.connections.take().await;
    let _ = turn.previous.await;
    let (connection, method) = (Some(connection?), message::method(request));
    let mut answer = if method == INITIALIZE {
        let _held = turn.own;
        remote.open(connection, line).await?
    } else {
        let headers = match message::stateless_version(request) {
            Some(_) => locked(&remote.argument_headers).for_request(request),
            None => remote.renew_if_expired().await.map(|()| remote.session_headers())?,
        };
        let outgoing = Outgoing::new(Method::POST, headers, line);
        remote.ask(connection, Outgoing { written: Some(turn.own), ..outgoing }).await?
    };
    if method == "tools/list" {
        locked(&remote.argument_headers).learn(&answer.message["result"]);
    }
    // An error may have a null id, and it still answers this request.
    if !is_same(&answer.message["id"], &request["id"]) {
        answer.message["id"] = request["id"].clone();
        answer.line = answer.message.to_string().into();
    }
    remote.emit(answer.line.clone()).await;
    remote.finish(answer).await;
    Ok(())
}

#[cfg(test)]
mod tests;
