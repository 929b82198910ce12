//! The server at the other end: its session, and one exchange with it from request to answer.

use std::{sync::Mutex, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use hyper::{HeaderMap, Method, StatusCode, body::Bytes};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{
    connections::{Connection, Connections, Outgoing},
    failure::Failure,
    messages::{Bookmark, Messages},
};
use crate::mcp_http::{
    ServerUrl,
    headers::{self, ArgumentHeaders},
    locked, message,
};

/// For exchanges that later messages wait behind, and that run no tool.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a stream gets to end after its answer, so that its connection can be used again.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
const MIN_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(5);
/// A broken stream is given up when this many tries in a row to resume it bring no event.
const MAX_EMPTY_RESUMES: usize = 3;
const MAX_TOOL_PAGES: usize = 100;

#[derive(Default)]
struct Session {
    /// The session's id, if the server gave one, and the agreed version.
    headers: HeaderMap,
    /// The request that opened the session, which can open another.
    opening: Bytes,
    is_expired: bool,
}

pub struct Remote {
    pub connections: Connections,
    pub argument_headers: Mutex<ArgumentHeaders>,
    session: Mutex<Session>,
    renewing: tokio::sync::Mutex<()>,
    /// Tells [`Remote::listen`] that a session is ready.
    pub initialized: Notify,
    lines: mpsc::Sender<Bytes>,
}

pub struct Answer {
    pub line: Bytes,
    pub message: Value,
    head: HeaderMap,
    rest: (Messages, Connection),
}

impl Remote {
    pub fn new(url: ServerUrl, lines: mpsc::Sender<Bytes>) -> Self {
        let (argument_headers, session, renewing, initialized) = Default::default();
        let connections = Connections::new(url);
        Self { connections, argument_headers, session, renewing, initialized, lines }
    }

    pub async fn emit(&self, line: impl Into<Bytes>) {
        let _ = self.lines.send(line.into()).await;
    }

    pub fn session_headers(&self) -> HeaderMap {
        locked(&self.session).headers.clone()
    }

    async fn send(
        &self,
        connection: Option<Connection>,
        outgoing: Outgoing,
    ) -> Result<(hyper::Response<hyper::body::Incoming>, Connection), Failure> {
        let session_id = outgoing.headers.get(headers::SESSION).cloned();
        let sent = self.connections.send(connection, outgoing).await;
        if let Err(Failure::SessionExpired) = sent {
            let mut session = locked(&self.session);
            session.is_expired |= session.headers.get(headers::SESSION) == session_id.as_ref();
        }
        sent
    }

    /// Sends something that has no answer.
    pub async fn tell(&self, on: Option<Connection>, outgoing: Outgoing) -> Result<(), Failure> {
        let (response, connection) = in_time(self.send(on, outgoing)).await?;
        if hyper::body::Body::is_end_stream(response.body()) {
            self.connections.keep(connection);
        }
        Ok(())
    }

    /// Sends a request, passes on whatever the server says before the answer, and returns the answer.
    pub async fn ask(&self, on: Option<Connection>, outgoing: Outgoing) -> Result<Answer, Failure> {
        let session =
            outgoing.headers.contains_key(headers::SESSION).then(|| outgoing.headers.clone());
        let (response, mut connection) = self.send(on, outgoing).await?;
        let head = response.headers().clone();
        let (mut messages, mut bookmark) = (Messages::of(response)?, Bookmark::default());
        let mut empty_resumes = 0;
        loop {
            let before = bookmark.event_id.clone();
            let failure = loop {
                let line = match messages.next(&mut bookmark).await {
                    Ok(Some(line)) => line,
                    Ok(None) => break Failure::cut("its response ended"),
                    Err(failure) => break failure,
                };
                let message = message::parse(&line).map_err(|error| {
                    Failure::OutcomeUnknown(format!("sent a message that is not JSON ({error})"))
                })?;
                if message::is_answer(&message) {
                    return Ok(Answer { line, message, head, rest: (messages, connection) });
                }
                self.pass_on(line, &message).await;
            };
            empty_resumes = if bookmark.event_id == before { empty_resumes + 1 } else { 0 };
            let can_resume = bookmark.event_id.is_some() && empty_resumes < MAX_EMPTY_RESUMES;
            let Some(session) = session.clone().filter(|_| can_resume) else { return Err(failure) };
            sleep(bookmark.retry.unwrap_or_default().clamp(MIN_RETRY, MAX_RETRY)).await;
            (messages, connection) = self.get(session, &bookmark).await.map_err(|_| failure)?;
        }
    }

    async fn pass_on(&self, line: Bytes, message: &Value) {
        match message.get("jsonrpc") {
            Some(_) => self.emit(line).await,
            None => tracing::warn!(bytes = line.len(), "the MCP server sent what is not JSON-RPC"),
        }
    }

    /// Reads the rest of an answer's response, to use its connection again.
    pub async fn finish(&self, answer: Answer) {
        let (mut messages, connection) = answer.rest;
        if let Ok(Ok(None)) = timeout(DRAIN_TIMEOUT, messages.next(&mut Bookmark::default())).await
        {
            self.connections.keep(connection);
        }
    }

    /// Sends `initialize`, and keeps the session that it opens.
    pub async fn open(&self, on: Option<Connection>, opening: Bytes) -> Result<Answer, Failure> {
        let outgoing = Outgoing::new(Method::POST, HeaderMap::new(), opening.clone());
        let answer = in_time(self.ask(on, outgoing)).await?;
        if let Some(version) = answer.message["result"]["protocolVersion"].as_str() {
            let mut headers = HeaderMap::new();
            version.parse().ok().map(|version| headers.insert(headers::VERSION, version));
            answer
                .head
                .get(headers::SESSION)
                .map(|id| headers.insert(headers::SESSION, id.clone()));
            *locked(&self.session) = Session { headers, opening, is_expired: false };
        }
        Ok(answer)
    }

    /// A client on stdio never initializes twice. So if the server has forgotten the session, as it
    /// does when it restarts, this opens another for it. Otherwise no stop could be sent again.
    pub async fn renew_if_expired(&self) -> Result<(), Failure> {
        let _only_one = self.renewing.lock().await;
        let opening = match &*locked(&self.session) {
            Session { is_expired: true, opening, .. } => opening.clone(),
            _ => return Ok(()),
        };
        tracing::info!("opening a new session with the MCP server");
        let refused = |cause| Failure::NotDelivered(format!("gave no new session: it {cause}"));
        let answer = self.open(None, opening).await.map_err(|failure| refused(failure.cause()))?;
        if let Some(error) = answer.message.get("error") {
            return Err(refused(format!("answered {}", error["message"])));
        }
        let initialized = message::notification(message::INITIALIZED).to_string();
        let outgoing = Outgoing::new(Method::POST, self.session_headers(), initialized);
        self.tell(None, outgoing).await.map_err(|failure| refused(failure.cause()))?;
        self.initialized.notify_one();
        if answer.message["result"]["capabilities"]["tools"]["listChanged"] == true {
            self.emit(message::notification("notifications/tools/list_changed").to_string()).await;
        }
        Ok(())
    }

    async fn get(
        &self,
        mut headers: HeaderMap,
        bookmark: &Bookmark,
    ) -> Result<(Messages, Connection), Failure> {
        let event_id = bookmark.event_id.as_ref().and_then(|id| id.parse().ok());
        event_id.map(|id| headers.insert("last-event-id", id));
        let (response, connection) =
            self.send(None, Outgoing::new(Method::GET, headers, "")).await?;
        Ok((Messages::of(response)?, connection))
    }

    /// Passes on what the server says outside any request, in each session in turn. Never returns.
    pub async fn listen(&self) {
        self.initialized.notified().await;
        loop {
            tokio::select! {
                biased;
                () = self.initialized.notified() => {}
                () = self.listen_in_session() => self.initialized.notified().await,
            }
        }
    }

    /// Returns if the server offers no such stream.
    async fn listen_in_session(&self) {
        let waits = ExponentialBuilder::new().with_min_delay(MIN_RETRY).with_max_delay(MAX_RETRY);
        let (mut backoff, mut bookmark, mut has_opened) =
            (waits.build(), Bookmark::default(), false);
        loop {
            let began = Instant::now();
            match self.get(self.session_headers(), &bookmark).await {
                Ok((mut messages @ Messages::Events(_), _connection)) => {
                    has_opened = true;
                    while let Ok(Some(line)) = messages.next(&mut bookmark).await {
                        let message = message::parse(&line).unwrap_or_default();
                        self.pass_on(line, &message).await;
                    }
                }
                Err(Failure::SessionExpired) if has_opened => drop(self.renew_if_expired().await),
                // A server with no route for GET also answers 404, and its session is still good.
                Err(Failure::SessionExpired) => return locked(&self.session).is_expired = false,
                Err(Failure::Status { status, .. })
                    if status.is_client_error() && status != StatusCode::CONFLICT =>
                {
                    return;
                }
                Ok(_) => return,
                Err(_) => {}
            }
            if began.elapsed() > MAX_RETRY {
                backoff = waits.build();
            }
            sleep(backoff.next().unwrap_or(MAX_RETRY)).await;
        }
    }

    /// Lists the tools for their argument headers, in the name of the client that made `call`.
    pub async fn learn_tools(&self, call: &Value) -> Result<(), Failure> {
        let mut params = json!({ "_meta": call["params"]["_meta"] });
        for _ in 0..MAX_TOOL_PAGES {
            let list =
                json!({"jsonrpc": "2.0", "id": "reins", "method": "tools/list", "params": params});
            let headers = locked(&self.argument_headers).for_request(&list);
            let outgoing = Outgoing::new(Method::POST, headers, list.to_string());
            let answer = in_time(self.ask(None, outgoing)).await?;
            locked(&self.argument_headers).learn(&answer.message["result"]);
            match &answer.message["result"]["nextCursor"] {
                Value::Null => break,
                cursor => params["cursor"] = cursor.clone(),
            }
        }
        Ok(())
    }

    pub async fn close(&self) {
        let headers = self.session_headers();
        if headers.contains_key(headers::SESSION) {
            let _ = self.tell(None, Outgoing::new(Method::DELETE, headers, "")).await;
        }
    }
}

async fn in_time<T>(exchange: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Err(Failure::OutcomeUnknown("did not answer in 30 seconds".into()));
    timeout(HANDSHAKE_TIMEOUT, exchange).await.unwrap_or_else(late)
}
