//! A runner's side of the protocol, for all its clients. No I/O.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use serde_json::Value;

use super::{
    backlog::Backlog,
    snapshot::{JournalEntry, Snapshot},
    summary,
};
use crate::{
    clock::Now,
    control::{
        Caller, Commit, Control, ControlEffect, ControlInput, Identity, Recovered, paging::Page,
        robot_link::RobotLinkInstruction, source::Instruction,
    },
    protocol::{
        Access, Event, Json, Method, Refusal, RefusalCode, TelemetryQuery, json, limits,
        rpc::{self, HistoryPage, HistoryQuery, Message, Pong, Role, Subscribe, Subscribed},
        signature,
    },
};

/// A reply waits behind at most one batch of events, which takes half a second at 64 kbit/s.
const BATCH_BYTES: usize = 4 << 10;
/// A client that has missed more than this is sent a new snapshot instead of the missed events.
const MAX_RESUME_BYTES: usize = 1 << 20;
const MAX_REPLY_BYTES: usize = 3 * limits::MESSAGE_BYTES;
const MAX_HISTORY_REQUESTS: usize = 16;
/// The names of other consoles go out every second, so they are few and short.
const MAX_NAMED_CONSOLES: usize = 16;
const NAME_BYTES: usize = 48;

#[derive(Debug)]
pub enum HubOutput {
    Instruction(Instruction),
    Link(RobotLinkInstruction),
    Append(JournalEntry),
    Commit(Commit),
    Page(Page),
    /// Read this page from the journal, and pass it to [`Hub::history_read`].
    History {
        caller: Caller,
        query: HistoryQuery,
    },
}

#[derive(Debug, PartialEq)]
pub enum Frame {
    Text(String),
    TooSlow,
}

#[derive(Debug)]
struct ClientState {
    access: Access,
    replies: VecDeque<String>,
    reply_bytes: usize,
    history_requests: usize,
    subscription: Option<Subscription>,
    heard_mono_ms: u64,
}

impl ClientState {
    fn operator(&self) -> Option<&str> {
        self.subscription.as_ref()?.operator.as_deref()
    }
}

#[derive(Debug)]
struct Subscription {
    /// The events to send before the `synced` notification, or `None` once that has been sent.
    catching_up: Option<VecDeque<Json>>,
    /// The next live event to send is the one after this `seq`.
    seq: u64,
    is_abridged: bool,
    /// The name of the person who is watching, or `None` for a headless client.
    operator: Option<String>,
    /// The snapshot events that the outline left out, until the client fetches them with `snapshot`.
    rest: VecDeque<Json>,
}

pub struct Hub {
    control: Control,
    snapshot: Snapshot,
    backlog: Backlog,
    /// Kept separately, so that a burst of large events overruns only clients that want them whole.
    abridged_backlog: Backlog,
    clients: BTreeMap<u64, ClientState>,
    outputs: Vec<HubOutput>,
    /// The newest event that a site should hear of without delay.
    pub urgent_seq: u64,
}

impl Hub {
    /// `earlier` holds, in order, the previous run's events from which to rebuild the snapshot.
    pub fn start(
        identity: Identity,
        mut recovered: Recovered,
        earlier: Vec<Event>,
        now: Now,
    ) -> Self {
        let mut snapshot = Snapshot::default();
        earlier.iter().for_each(|event| drop(snapshot.add(event, event.abridged())));
        recovered.unfinished_missions = snapshot.unfinished_missions();
        recovered.unanswered_approvals = snapshot.unanswered_approvals();
        let [backlog, abridged_backlog] = [recovered.last_seq; 2].map(Backlog::after);
        let (control, effects) = Control::start(identity, recovered, now);
        let mut hub = Self {
            control,
            snapshot,
            backlog,
            abridged_backlog,
            clients: BTreeMap::new(),
            outputs: Vec::new(),
            urgent_seq: 0,
        };
        hub.apply_effects(effects);
        hub
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// A console that may send commands is watching the site that this runner is on.
    pub fn console_heard(&mut self, now: Now) {
        self.control.console_heard(now);
    }

    pub fn recall(&mut self, event: &Event) {
        self.snapshot.add(event, event.abridged());
        self.control.recall(event);
    }

    pub fn take_outputs(&mut self) -> Vec<HubOutput> {
        std::mem::take(&mut self.outputs)
    }

    pub fn handle(&mut self, input: ControlInput, now: Now) {
        let effects = self.control.handle(input, now);
        self.apply_effects(effects);
    }

    fn apply_effects(&mut self, effects: Vec<ControlEffect>) {
        for effect in effects {
            match effect {
                ControlEffect::Source(it) => self.outputs.push(HubOutput::Instruction(it)),
                ControlEffect::Link(it) => self.outputs.push(HubOutput::Link(it)),
                ControlEffect::Commit(commit) => self.outputs.push(HubOutput::Commit(commit)),
                ControlEffect::Page(page) => self.outputs.push(HubOutput::Page(page)),
                ControlEffect::Emit(event) => {
                    if summary::is_urgent(&event.body) {
                        self.urgent_seq = event.seq;
                    }
                    let abridged = event.abridged();
                    let entry = self.snapshot.add(&event, abridged.clone());
                    self.outputs.push(HubOutput::Append(entry));
                    self.abridged_backlog.push(abridged.unwrap_or_else(|| event.json.clone()));
                    self.backlog.push(event.json);
                }
                ControlEffect::Reply { caller, answer } => self.reply(caller, answer),
            }
        }
    }

    pub fn connect(&mut self, client: u64, access: Access) {
        let state = ClientState {
            access,
            replies: VecDeque::new(),
            reply_bytes: 0,
            history_requests: 0,
            subscription: None,
            heard_mono_ms: 0,
        };
        self.clients.insert(client, state);
    }

    pub fn disconnect(&mut self, client: u64) {
        self.clients.remove(&client);
    }

    pub fn receive(&mut self, client: u64, text: &str, now: Now) {
        let Some(access) = self.clients.get(&client).map(|state| state.access.clone()) else {
            return;
        };
        let fault = |code, message: String| Err::<(), _>(rpc::Error { code, message, data: None });
        let message = match Message::parse(text) {
            Ok(message) => message,
            Err(error) => {
                let code = if error.is_data() { rpc::INVALID_REQUEST } else { rpc::PARSE_ERROR };
                let caller = Caller { client, request: Value::Null };
                return self.reply(caller, fault(code, error.to_string()));
            }
        };
        let caller = Caller { client, request: message.id.clone().unwrap_or_default() };
        let invalid = |cause: String| RefusalCode::Invalid.because(cause);
        match message.method.as_deref() {
            _ if json::nesting(text) > limits::NESTING => {
                let most = limits::NESTING;
                let cause = format!("the message is over the limit of {most} levels of nesting");
                self.reply(caller, Err::<(), _>(invalid(cause)));
            }
            None => {
                self.reply(caller, fault(rpc::INVALID_REQUEST, "a request needs a `method`".into()))
            }
            Some("ping") => {
                let (uptime_ms, seq) = (self.control.identity().uptime_ms(now), self.control.seq());
                let consoles = self.other_consoles(client, now).unwrap_or_default();
                let pong = Pong { now: now.wall_ms, uptime_ms, seq, consoles };
                self.reply(caller, Ok::<_, Refusal>(pong));
            }
            Some("picture") => {
                let query = message.params().map_err(|error| invalid(error.to_string()));
                self.reply(caller, query.and_then(|query| self.control.pictures.page(&query)));
            }
            Some("subscribe") => {
                let request = message.params().map_err(|error| invalid(error.to_string()));
                let answer = request.map(|request| self.subscribe(client, &access, request, now));
                self.reply(caller, answer);
            }
            Some("telemetry") => {
                let most = limits::TELEMETRY_ROBOTS;
                let answer = match message.params::<TelemetryQuery>() {
                    Ok(query) if query.robot_ids.len() <= most => {
                        Ok(self.control.telemetry(query.robot_ids))
                    }
                    Ok(_) => Err(invalid(format!("ask for at most {most} robots at a time"))),
                    Err(error) => Err(invalid(error.to_string())),
                };
                self.reply(caller, answer);
            }
            Some("present") => {
                let query = message.params().map_err(|error| invalid(error.to_string()));
                let page = query.map(|query| self.rest_of_snapshot(client, &query));
                self.reply(caller, page);
            }
            Some("history") => match message.params() {
                Ok(query) => self.history(caller, query),
                Err(error) => self.reply(caller, Err::<(), _>(invalid(error.to_string()))),
            },
            Some(name) => match Method::named(name) {
                Some(method) => {
                    tracing::debug!(client, method = name, "command received");
                    let params = message.params;
                    self.handle(ControlInput::Command { caller, access, method, params }, now);
                }
                None => {
                    let name = &name[..name.floor_char_boundary(limits::ID_BYTES)];
                    let message = format!("there is no method `{name}`");
                    self.reply(caller, fault(rpc::METHOD_NOT_FOUND, message));
                }
            },
        }
        self.note_console(client, now);
    }

    fn note_console(&mut self, client: u64, now: Now) {
        let Some(state) = self.clients.get_mut(&client) else { return };
        state.heard_mono_ms = now.mono_ms;
        if state.access.role == Role::Control && state.operator().is_some() {
            self.control.console_heard(now);
        }
    }

    /// Returns `None` unless `client` is itself a console.
    fn other_consoles(&self, client: u64, now: Now) -> Option<Vec<String>> {
        self.clients.get(&client)?.operator()?;
        let others = self.clients.iter().filter(|(id, state)| {
            **id != client && now.mono_ms < state.heard_mono_ms + limits::STALE_AFTER_MS
        });
        let names = others.filter_map(|(_, state)| match state.access.role {
            Role::Control => state.operator().map(String::from),
            Role::Stop => Some(format!("{} (may only stop)", state.operator()?)),
            Role::Watch => Some(format!("{} (watching)", state.operator()?)),
        });
        Some(names.unique().take(MAX_NAMED_CONSOLES).collect())
    }

    fn subscribe(
        &mut self,
        client: u64,
        access: &Access,
        request: Subscribe,
        now: Now,
    ) -> Subscribed {
        let stream = &self.control.identity().stream;
        let mut operator = access.operator.clone().or(request.by).unwrap_or("someone".into());
        json::shorten_text(&mut operator, NAME_BYTES);
        let operator = Some(signature(&operator, access.operator.is_some()).into())
            .filter(|_| !request.headless);
        let since = request.since.filter(|since| since.stream == *stream);
        let backlog = if request.abridge { &self.abridged_backlog } else { &self.backlog };
        let missed = since
            .and_then(|since| backlog.since(since.seq))
            .map(|events| events.cloned().collect::<Vec<_>>());
        let missed = missed.filter(|events| {
            events.iter().map(|event| event.text().len()).sum::<usize>() <= MAX_RESUME_BYTES
        });
        let reset = missed.is_none();
        let (first, rest) = match missed {
            Some(missed) => (missed, Vec::new()),
            None if request.abridge => self.snapshot.outline_and_rest(),
            None => (self.snapshot.events(), Vec::new()),
        };
        let (role, name) = (access.role, access.operator.clone());
        let subscribed = Subscribed {
            role,
            operator: name,
            reset,
            outline: !rest.is_empty(),
            ..self.control.identity().introduction(now)
        };
        if let Some(state) = self.clients.get_mut(&client) {
            state.subscription = Some(Subscription {
                catching_up: Some(first.into()),
                seq: self.control.seq(),
                is_abridged: request.abridge,
                operator,
                rest: rest.into(),
            });
        }
        subscribed
    }

    fn rest_of_snapshot(&mut self, client: u64, query: &HistoryQuery) -> HistoryPage {
        let subscription = self.clients.get_mut(&client).and_then(|it| it.subscription.as_mut());
        let Some(Subscription { rest, .. }) = subscription else { return HistoryPage::default() };
        let max_bytes = query.max_bytes.unwrap_or(BATCH_BYTES).min(limits::MESSAGE_BYTES / 2);
        let events = batch(rest.iter(), max_bytes);
        rest.drain(..events.len());
        HistoryPage { events, next: (!rest.is_empty()).then(|| rest.len().into()) }
    }

    fn history(&mut self, caller: Caller, query: HistoryQuery) {
        let Some(state) = self.clients.get_mut(&caller.client) else { return };
        if state.history_requests == MAX_HISTORY_REQUESTS {
            let refusal = RefusalCode::Invalid
                .because("too many history requests are open: ask one at a time");
            return self.reply(caller, Err::<(), _>(refusal));
        }
        state.history_requests += 1;
        self.outputs.push(HubOutput::History { caller, query });
    }

    pub fn history_read(&mut self, caller: Caller, page: Result<HistoryPage, Refusal>) {
        if let Some(state) = self.clients.get_mut(&caller.client) {
            state.history_requests = state.history_requests.saturating_sub(1);
        }
        self.reply(caller, page);
    }

    fn reply(
        &mut self,
        caller: Caller,
        answer: Result<impl serde::Serialize, impl Into<rpc::Error>>,
    ) {
        let state = self.clients.get_mut(&caller.client);
        let Some(state) = state.filter(|it| it.reply_bytes <= MAX_REPLY_BYTES) else { return };
        let frame = match answer {
            // A command without an id is a JSON-RPC notification: it runs, but gets no answer.
            Ok(_) if caller.request.is_null() => return,
            Ok(result) => rpc::success(caller.request, &result),
            Err(error) => {
                let error = error.into();
                tracing::debug!(caller.client, error.code, "request refused");
                rpc::failure(caller.request, error)
            }
        };
        state.reply_bytes += frame.len();
        state.replies.push_back(frame);
    }

    /// The next frame for a client. Call it only when the socket has room, so replies can go first.
    pub fn next_frame(&mut self, client: u64) -> Option<Frame> {
        let state = self.clients.get_mut(&client)?;
        if state.reply_bytes > MAX_REPLY_BYTES {
            return Some(Frame::TooSlow);
        }
        if let Some(reply) = state.replies.pop_front() {
            state.reply_bytes -= reply.len();
            return Some(Frame::Text(reply));
        }
        let subscription = state.subscription.as_mut()?;
        let events = match &mut subscription.catching_up {
            Some(events) if events.is_empty() => {
                subscription.catching_up = None;
                let synced = rpc::Synced { seq: subscription.seq };
                return Some(Frame::Text(rpc::notification("synced", &synced)));
            }
            Some(events) => {
                let batch = batch(events.iter(), BATCH_BYTES);
                events.drain(..batch.len());
                batch
            }
            None => {
                let backlog =
                    if subscription.is_abridged { &self.abridged_backlog } else { &self.backlog };
                let Some(live) = backlog.since(subscription.seq) else {
                    return Some(Frame::TooSlow);
                };
                let batch = batch(live, BATCH_BYTES);
                subscription.seq += batch.len() as u64;
                batch
            }
        };
        (!events.is_empty())
            .then(|| Frame::Text(rpc::notification("events", &rpc::Events { events })))
    }
}

fn batch<'a>(events: impl Iterator<Item = &'a Json>, max_bytes: usize) -> Vec<Json> {
    let mut bytes = 0;
    let fitting = events.take_while(|event| {
        let first = bytes == 0;
        bytes += event.text().len();
        first || bytes <= max_bytes
    });
    fitting.cloned().collect()
}
