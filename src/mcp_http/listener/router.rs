//! Shares one server between agents. Each request gets an id of reins's own, which is also its
//! progress token and its subscription id, so that whatever the server sends finds its way back.

use std::collections::{BTreeMap, VecDeque};

use hyper::{StatusCode, body::Bytes};
use indexmap::IndexMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::Refusal;
use crate::{
    mcp_http::message::{self, CANCELLED, INITIALIZE, INITIALIZED, NOT_DELIVERED, OUTCOME_UNKNOWN},
    mcp_reply,
    protocol::json::is_same,
};

pub const MAX_SESSIONS: usize = 64;
pub const MAX_REQUESTS: usize = 512;
/// Agents may fill only half of this, which leaves room to cancel every request.
pub const MAX_UNREAD_LINES: usize = 2 * (MAX_REQUESTS + MAX_QUESTIONS);
const MAX_QUESTIONS: usize = 64;
/// An agent that leaves this many messages unread misses notifications, but never an answer.
const MAX_UNSENT: usize = 256;
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";

struct OpenRequest {
    /// `None` for a stateless request.
    session: Option<String>,
    id: Value,
    progress_token: Option<Value>,
    is_initialize: bool,
    wants_log: bool,
    stream: mpsc::Sender<Value>,
}

impl OpenRequest {
    /// Returns false if the message was dropped. The last place is kept for the answer.
    fn notify(&self, message: &Value) -> bool {
        self.stream.capacity() > 1 && self.stream.try_send(message.clone()).is_ok()
    }
}

#[derive(Default)]
struct Session {
    /// The response to the agent's GET.
    stream: Option<mpsc::Sender<Value>>,
    /// What came while the agent had no stream open.
    backlog: VecDeque<Value>,
}

pub struct Router {
    to_server: mpsc::Sender<Bytes>,
    last_id: u64,
    requests: BTreeMap<u64, OpenRequest>,
    /// The session that was used last is last.
    sessions: IndexMap<String, Session>,
    /// The server's requests that await an answer: each one's id, and the session that was asked.
    questions: VecDeque<(Value, String)>,
    /// The server's result for `initialize`. It is initialized once, however many agents come.
    pub greeting: Option<Value>,
    is_initialized: bool,
}

impl Router {
    pub fn new(to_server: mpsc::Sender<Bytes>) -> Self {
        let (requests, sessions, questions) = Default::default();
        let (greeting, is_initialized) = (None, false);
        Self { to_server, last_id: 0, requests, sessions, questions, greeting, is_initialized }
    }

    fn send(&self, message: &Value) {
        let _ = self.to_server.try_send(message.to_string().into());
    }

    fn check_room(&self) -> Result<(), Refusal> {
        match self.to_server.capacity() > MAX_UNREAD_LINES / 2 {
            true => Ok(()),
            false => Err(Refusal::busy("the server is not reading its input")),
        }
    }

    /// Agents often leave without a word, so the session that has been idle longest makes room.
    pub fn open_session(&mut self) -> Result<String, Refusal> {
        if self.sessions.len() >= MAX_SESSIONS {
            let is_idle = |(id, session): &(&String, &Session)| {
                session.stream.as_ref().is_none_or(|stream| stream.is_closed())
                    && self.requests_of(id).all(|(_, request)| request.stream.is_closed())
            };
            let idle = self.sessions.iter().find(is_idle).map(|(id, _)| id.clone());
            self.end_session(&idle.ok_or_else(|| Refusal::busy("too many agents are connected"))?);
        }
        let id = uuid::Uuid::new_v4().to_string();
        self.sessions.insert(id.clone(), Session::default());
        Ok(id)
    }

    pub fn use_session(&mut self, id: &str) -> Result<(), Refusal> {
        let unknown =
            || Refusal::new(StatusCode::NOT_FOUND, "the session has ended: initialize again");
        let index = self.sessions.get_index_of(id).ok_or_else(unknown)?;
        self.sessions.move_index(index, self.sessions.len() - 1);
        Ok(())
    }

    pub fn end_session(&mut self, id: &str) {
        self.sessions.shift_remove(id);
        for own_id in Vec::from_iter(self.requests_of(id).map(|(own_id, _)| *own_id)) {
            self.cancel(own_id, "the agent ended its session".into());
        }
        for (question, session) in std::mem::take(&mut self.questions) {
            match session == id {
                true => self.send(&message::error(&question, NOT_DELIVERED, "the agent has left")),
                false => self.questions.push_back((question, session)),
            }
        }
    }

    fn requests_of(&self, session: &str) -> impl DoubleEndedIterator<Item = (&u64, &OpenRequest)> {
        self.requests.iter().filter(move |(_, it)| it.session.as_deref() == Some(session))
    }

    /// Opens the session's stream for what belongs to no request. It replaces any earlier one.
    pub fn listen(&mut self, session: &str) -> mpsc::Receiver<Value> {
        let (stream, messages) = mpsc::channel(MAX_UNSENT);
        if let Some(session) = self.sessions.get_mut(session) {
            session.backlog.drain(..).for_each(|message| drop(stream.try_send(message)));
            session.stream = Some(stream);
        }
        messages
    }

    /// Passes on an agent's request. Returns its new id, and the messages that end with its answer.
    pub fn request(
        &mut self,
        session: Option<&str>,
        mut request: Value,
    ) -> Result<(u64, mpsc::Receiver<Value>), Refusal> {
        self.check_room()?;
        if self.requests.len() >= MAX_REQUESTS {
            let abandoned = self.requests.iter().find(|(_, request)| request.stream.is_closed());
            let (&own_id, _) =
                abandoned.ok_or_else(|| Refusal::busy("too many requests are open"))?;
            self.cancel(own_id, "the agent hung up".into());
        }
        self.last_id += 1;
        let own_id = self.last_id;
        let swap = |theirs: &mut Value| std::mem::replace(theirs, own_id.into());
        let (stream, messages) = mpsc::channel(MAX_UNSENT);
        let open = OpenRequest {
            session: session.map(String::from),
            id: swap(&mut request["id"]),
            progress_token: request.pointer_mut("/params/_meta/progressToken").map(swap),
            is_initialize: message::method(&request) == INITIALIZE,
            wants_log: request["params"]["_meta"].get(LOG_LEVEL).is_some(),
            stream,
        };
        self.requests.insert(own_id, open);
        self.send(&request);
        Ok((own_id, messages))
    }

    /// Does nothing if the request has been answered.
    pub fn cancel(&mut self, own_id: u64, reason: Value) {
        if self.requests.remove(&own_id).is_some() {
            let mut cancel = message::notification(CANCELLED);
            cancel["params"] = json!({ "requestId": own_id, "reason": reason });
            self.send(&cancel);
        }
    }

    /// Passes on an agent's notification, or its answer to a question of the server.
    pub fn tell(&mut self, session: &str, message: &Value) -> Result<(), Refusal> {
        let params = &message["params"];
        match message::method(message) {
            CANCELLED => {
                let is_meant = |(_, it): &(_, &OpenRequest)| is_same(&it.id, &params["requestId"]);
                let meant = self.requests_of(session).rfind(is_meant).map(|(own_id, _)| *own_id);
                let reason = params["reason"].as_str().unwrap_or("the agent cancelled it");
                meant.into_iter().for_each(|own_id| self.cancel(own_id, reason.into()));
            }
            INITIALIZED if std::mem::replace(&mut self.is_initialized, true) => {}
            "" => {
                let is_meant =
                    |(id, asked): &(_, String)| is_same(id, &message["id"]) && asked == session;
                if let Some(index) = self.questions.iter().position(is_meant) {
                    self.questions.remove(index);
                    self.send(message);
                }
            }
            _ => self.check_room().map(|()| self.send(message))?,
        }
        Ok(())
    }

    pub fn server_line(&mut self, line: &[u8]) {
        match message::parse(mcp_reply::message_in(line)) {
            Ok(message) if message::is_answer(&message) => self.answer(message),
            Ok(message) if message::request_id(&message).is_some() => self.ask(message),
            Ok(message) if message.get("method").is_some() => self.notify(message),
            Ok(_) => {}
            Err(error) => {
                let cause = format!("the server's answer is not JSON ({error})");
                let id = mcp_reply::id_of_unreadable(line).unwrap_or_default();
                self.answer(message::error(&id, OUTCOME_UNKNOWN, &cause));
            }
        }
    }

    fn answer(&mut self, mut answer: Value) {
        let Some(request) = answer["id"].as_u64().and_then(|id| self.requests.remove(&id)) else {
            return;
        };
        if request.is_initialize {
            self.greeting = answer.get("result").filter(|result| result.is_object()).cloned();
        }
        if let Some(id) = subscription_id(&mut answer, "result") {
            *id = request.id.clone();
        }
        answer["id"] = request.id;
        let _ = request.stream.try_send(answer);
    }

    /// A line does not say which call a question belongs to, so it goes to the agent that called last.
    fn ask(&mut self, question: Value) {
        let id = question["id"].clone();
        if message::method(&question) == "ping" {
            return self.send(&json!({ "jsonrpc": "2.0", "id": id, "result": {} }));
        }
        let mut callers = self.requests.values().rev().filter(|it| it.session.is_some());
        let caller = callers.find(|request| request.notify(&question));
        let asked = caller.and_then(|request| request.session.clone()).or_else(|| {
            let session = self.sessions.keys().next_back()?.clone();
            self.send_to_session(&session, &question);
            Some(session)
        });
        let Some(session) = asked else {
            return self.send(&message::error(&id, NOT_DELIVERED, "no agent is there to ask"));
        };
        if self.questions.len() >= MAX_QUESTIONS
            && let Some((oldest, _)) = self.questions.pop_front()
        {
            self.send(&message::error(&oldest, NOT_DELIVERED, "the agent did not answer"));
        }
        self.questions.push_back((id, session));
    }

    fn notify(&mut self, mut message: Value) {
        let request = |id: &Value| self.requests.get(&id.as_u64()?);
        if let Some(id) = subscription_id(&mut message, "params") {
            let Some(request) = request(id) else { return };
            *id = request.id.clone();
            request.notify(&message);
            return;
        }
        match message::method(&message) {
            "notifications/progress" => {
                if let Some(request) = request(&message["params"]["progressToken"])
                    && let Some(token) = &request.progress_token
                {
                    message["params"]["progressToken"] = token.clone();
                    request.notify(&message);
                }
            }
            CANCELLED => {
                let id = &message["params"]["requestId"];
                let index = self.questions.iter().position(|(asked, _)| is_same(asked, id));
                if let Some((_, session)) = index.and_then(|index| self.questions.remove(index)) {
                    self.send_to_session(&session, &message);
                } else if request(id).is_some_and(|request| request.session.is_none()) {
                    // This is how a stateless server on stdio ends a subscription.
                    self.answer(message::error(
                        id,
                        OUTCOME_UNKNOWN,
                        "the server ended the request",
                    ));
                }
            }
            method => {
                if method == "notifications/message" {
                    let mut readers = self.requests.values().rev().filter(|it| it.wants_log);
                    readers.find(|request| request.session.is_none() && request.notify(&message));
                }
                for session in Vec::from_iter(self.sessions.keys().cloned()) {
                    self.send_to_session(&session, &message);
                }
            }
        }
    }

    fn send_to_session(&mut self, id: &str, message: &Value) {
        let stream = self.sessions.get(id).and_then(|session| session.stream.as_ref());
        let is_sent = stream.is_some_and(|stream| stream.try_send(message.clone()).is_ok())
            || self.requests_of(id).rev().any(|(_, request)| request.notify(message));
        if let Some(Session { backlog, .. }) = self.sessions.get_mut(id).filter(|_| !is_sent) {
            backlog.drain(..(backlog.len() + 1).saturating_sub(MAX_QUESTIONS));
            backlog.push_back(message.clone());
        }
    }

    /// Ends every stream, and tells each waiting agent why.
    pub fn close(&mut self) {
        self.sessions.clear();
        for id in Vec::from_iter(self.requests.keys().copied()) {
            self.answer(message::error(&id.into(), OUTCOME_UNKNOWN, "reins has ended"));
        }
    }
}

fn subscription_id<'a>(message: &'a mut Value, part: &str) -> Option<&'a mut Value> {
    message.get_mut(part)?.get_mut("_meta")?.get_mut(SUBSCRIPTION_ID)
}
