//! Checks each HTTP request of an agent, hands its message to the router, and builds the response.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use http_body_util::{
    BodyExt, Full, LengthLimitError, Limited, StreamBody, combinators::UnsyncBoxBody,
};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri,
    body::{Bytes, Frame, Incoming},
    header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue, ORIGIN},
};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use super::{PATH, Refusal, router::Router};
use crate::{
    mcp_http::{
        headers, locked,
        message::{self, HEADER_MISMATCH, INITIALIZE},
        url::is_loopback,
    },
    socket,
};

const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// A slower answer comes as a stream, with a comment this often, so that no client takes it for dead.
const KEEPALIVE: Duration = Duration::from_secs(5);
const SESSION_VERSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub struct Endpoint {
    pub router: Mutex<Router>,
    /// Held while the server is being initialized, so that a second agent waits for the result.
    greeting: tokio::sync::Mutex<()>,
}

/// Cancels a stateless request if its agent hangs up before the answer.
struct CancelOnDrop(Arc<Endpoint>, u64);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        locked(&self.0.router).cancel(self.1, "the agent hung up".into());
    }
}

impl Endpoint {
    pub fn new(router: Router) -> Self {
        Self { router: router.into(), greeting: Default::default() }
    }

    pub async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let mut id = Value::Null;
        self.route(request, &mut id).await.unwrap_or_else(|Refusal { status, code, reason }| {
            tracing::debug!(%status, reason, "refused an HTTP request");
            let mut reply = json_reply(status, &message::error(&id, code, &reason));
            if status == StatusCode::METHOD_NOT_ALLOWED {
                reply.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            }
            reply
        })
    }

    /// Sets `id` as soon as it is known, for a refusal to carry.
    async fn route(
        self: Arc<Self>,
        request: Request<Incoming>,
        id: &mut Value,
    ) -> Result<Reply, Refusal> {
        let (head, body) = request.into_parts();
        check_caller(&head.headers)?;
        if head.uri.path().trim_end_matches('/') != PATH {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "MCP is served at /mcp"));
        }
        let session = headers::text(&head.headers, headers::SESSION);
        match (head.method, session) {
            (Method::POST, _) => {
                let message = read_message(&head.headers, body).await?;
                *id = message::request_id(&message).cloned().unwrap_or_default();
                self.post(&head.headers, message).await
            }
            (Method::GET, Some(session)) => {
                let mut router = locked(&self.router);
                router.use_session(session)?;
                Ok(event_reply(None, router.listen(session), None))
            }
            (Method::DELETE, Some(session)) => {
                let mut router = locked(&self.router);
                router.use_session(session)?;
                router.end_session(session);
                Ok(empty_reply(StatusCode::OK))
            }
            _ => Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "POST an MCP message here")),
        }
    }

    async fn post(self: Arc<Self>, head: &HeaderMap, message: Value) -> Result<Reply, Refusal> {
        let is_request = message::request_id(&message).is_some();
        if is_request && message::method(&message) == INITIALIZE {
            // In a task of its own, so that an agent that hangs up does not cause a second one.
            let greeted = tokio::spawn(self.initialize(message)).await;
            return greeted.unwrap_or_else(|_| Err(Refusal::busy("reins has ended")));
        }
        if is_request && message::stateless_version(&message).is_some() {
            if let Some(header) = headers::mismatch(head, &message) {
                let reason = format!("the header {header} is missing or does not match the body");
                return Err(Refusal {
                    status: StatusCode::BAD_REQUEST,
                    code: HEADER_MISMATCH,
                    reason,
                });
            }
            let (own_id, messages) = locked(&self.router).request(None, message)?;
            return Ok(answer(messages, Some(CancelOnDrop(self, own_id))).await);
        }
        let messages = match headers::text(head, headers::SESSION) {
            Some(session) => {
                let mut router = locked(&self.router);
                router.use_session(session)?;
                if !is_request {
                    return router
                        .tell(session, &message)
                        .map(|()| empty_reply(StatusCode::ACCEPTED));
                }
                router.request(Some(session), message)?.1
            }
            // Without a session, a notification could only be about some other agent's request.
            None if !is_request => return Ok(empty_reply(StatusCode::ACCEPTED)),
            None => {
                let reason =
                    "send `initialize` first, and then its Mcp-Session-Id with each request";
                return Err(Refusal::new(StatusCode::BAD_REQUEST, reason));
            }
        };
        Ok(answer(messages, None).await)
    }

    async fn initialize(self: Arc<Self>, request: Value) -> Result<Reply, Refusal> {
        let _only_one = self.greeting.lock().await;
        let known = locked(&self.router).greeting.clone();
        let answer = match known {
            Some(mut result) => {
                // An agent would leave on hearing a version newer than its own, and those only add.
                let wanted = request["params"]["protocolVersion"].as_str().unwrap_or_default();
                if SESSION_VERSIONS.contains(&wanted)
                    && Some(wanted) < result["protocolVersion"].as_str()
                {
                    result["protocolVersion"] = wanted.into();
                }
                json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
            }
            None => {
                let (_, mut messages) = locked(&self.router).request(None, request)?;
                let answers = stream::poll_fn(|context| messages.poll_recv(context));
                let mut answers = answers.filter(|it| std::future::ready(message::is_answer(it)));
                answers.next().await.ok_or_else(|| Refusal::busy("reins has ended"))?
            }
        };
        let mut reply = json_reply(StatusCode::OK, &answer);
        if answer.get("result").is_some() {
            let session = locked(&self.router).open_session()?;
            tracing::info!("an agent opened a session");
            session.parse().ok().map(|id| reply.headers_mut().insert(headers::SESSION, id));
        }
        Ok(reply)
    }
}

/// A web page can reach loopback too. Its requests carry an `Origin`, or else, if its own name was
/// made to resolve to this machine, that name as their `Host`.
fn check_caller(head: &HeaderMap) -> Result<(), Refusal> {
    let host = headers::text(head, "host").and_then(|host| host.parse::<Uri>().ok());
    if head.contains_key(ORIGIN) {
        Err(Refusal::new(StatusCode::FORBIDDEN, "reins takes no requests from web pages"))
    } else if !host.is_some_and(|host| is_loopback(socket::bare_host(&host))) {
        Err(Refusal::new(StatusCode::FORBIDDEN, "the Host must be localhost or a loopback address"))
    } else {
        Ok(())
    }
}

async fn read_message(head: &HeaderMap, body: Incoming) -> Result<Value, Refusal> {
    if !headers::has_type(head, headers::JSON) {
        let reason = "the Content-Type must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    }
    let body = match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the limit is 4 MiB"));
        }
        _ => return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive")),
    };
    let is_message = |it: &Value| !message::method(it).is_empty() || message::is_answer(it);
    let message = message::parse(&body).ok().filter(is_message);
    message.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, message::ONE_OBJECT))
}

async fn answer(mut messages: mpsc::Receiver<Value>, stateless: Option<CancelOnDrop>) -> Reply {
    match timeout(KEEPALIVE, messages.recv()).await.ok().flatten() {
        Some(answer) if message::is_answer(&answer) => {
            // The stateless generation gives these errors an HTTP status too.
            let status = match answer["error"]["code"].as_i64().filter(|_| stateless.is_some()) {
                Some(-32601) => StatusCode::NOT_FOUND,
                Some(-32022..=-32020) => StatusCode::BAD_REQUEST,
                _ => StatusCode::OK,
            };
            json_reply(status, &answer)
        }
        first => event_reply(first, messages, stateless),
    }
}

fn empty_reply(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}

fn json_reply(status: StatusCode, message: &Value) -> Reply {
    let mut reply = empty_reply(status).map(|_| Full::from(message.to_string()).boxed_unsync());
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(headers::JSON));
    reply
}

fn event_reply(
    first: Option<Value>,
    messages: mpsc::Receiver<Value>,
    guard: Option<CancelOnDrop>,
) -> Reply {
    let later = stream::unfold((messages, guard), |(mut messages, guard)| async move {
        let next = match timeout(KEEPALIVE, messages.recv()).await {
            Ok(message) => Some(message?),
            Err(_) => None,
        };
        Some((next, (messages, guard)))
    });
    let frames = stream::iter([first]).chain(later).map(|message| {
        let event = message.map_or(":\n\n".into(), |it| format!("event: message\ndata: {it}\n\n"));
        Ok(Frame::data(Bytes::from(event)))
    });
    let mut reply = Response::new(StreamBody::new(frames).boxed_unsync());
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(headers::EVENT_STREAM));
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    reply
}
