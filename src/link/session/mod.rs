//! A client's side of the protocol for one runner, across reconnections. No I/O.

mod commands;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{
    LinkRequest, Outage, OutageKind, SyncDetail, Update,
    history::HistoryLoader,
    outbox::Outbox,
    picture::PictureLoader,
    reply::result,
    timing::{PingSample, PingStats},
};
use crate::protocol::{
    Cursor, Event, RefusalCode, TelemetryQuery, limits,
    rpc::{self, HistoryPage, Message, Pong, Subscribe, Subscribed},
};

const MAX_SNAPSHOT_BYTES: usize = 256 << 20;
/// The session reconnects if more requests than this are unanswered, even while bytes arrive.
const MAX_UNANSWERED: usize = 256;
/// After a telemetry reply, wait this many times its round trip, so as not to fill a slow link.
const TELEMETRY_BACKOFF: u64 = 4;
/// A runner that garbles every message is asked for its present no more often than this.
const RELOAD_DELAY_MS: u64 = 5_000;

#[derive(Debug, PartialEq)]
pub enum SessionOutput {
    Send(String),
    /// Send these stops on a new connection, and pass its replies to `receive_side_reply`.
    SendOnSideConnection(Vec<String>),
    /// The session has given up on the connection: close it and dial again.
    HangUp,
    Update(Update),
}

#[derive(Debug, Default)]
enum SyncStage {
    /// There is no connection.
    #[default]
    Down,
    /// Connected, but the owner has not asked for the runner's state.
    Unsubscribed,
    /// `subscribe` has been sent, and not answered.
    Subscribing,
    /// Collecting the events that come before `synced`.
    Loading { stream: String, reset: bool, is_outline: bool, events: Vec<Event>, bytes: usize },
    /// Receiving events as they happen.
    Live,
}

#[derive(Debug)]
enum OpenRequest {
    Subscribe,
    Ping,
    History,
    Telemetry,
    Picture,
    Inquiry { command_id: String, too_late: bool },
}

/// All times here are milliseconds on this machine's monotonic clock.
#[derive(Debug, Default)]
pub struct ClientSession {
    detail: SyncDetail,
    stage: SyncStage,
    /// The session does not subscribe until it is asked to.
    is_deferred: bool,
    cursor: Option<Cursor>,
    /// Unanswered requests by JSON-RPC id, each with the time at which it was sent.
    in_flight: BTreeMap<u64, (OpenRequest, u64)>,
    last_id: u64,
    timing: PingStats,
    outbox: Outbox,
    history: HistoryLoader,
    picture: PictureLoader,
    /// The name that a console gives the runner, and the names of the others as last reported.
    operator: Option<String>,
    consoles: Vec<String>,
    /// The robots whose telemetry the owner wants.
    watched: Vec<String>,
    next_telemetry_ms: u64,
    heard_ms: u64,
    heartbeat_ms: u64,
    next_ping_ms: u64,
    /// When to load the present again, after a live message that may have held the end of some work.
    reload_ms: Option<u64>,
    outage: Option<Outage>,
    outputs: Vec<SessionOutput>,
}

impl ClientSession {
    pub fn new(detail: SyncDetail) -> Self {
        match detail {
            SyncDetail::OnRequest => Self::new(SyncDetail::Abridged).deferred(),
            _ => Self { detail, ..Self::default() },
        }
    }

    pub fn deferred(self) -> Self {
        Self { is_deferred: true, ..self }
    }

    /// True if the outcome of every command is known.
    pub fn is_settled(&self) -> bool {
        self.outbox.is_empty()
    }

    /// Takes the runner's clocks from a site's heartbeat, so that a start command needs no ping first.
    pub fn overhear(&mut self, sample: PingSample) {
        self.timing.sample(sample);
    }

    pub fn with_operator(self, name: &str) -> Self {
        Self { operator: (self.detail == SyncDetail::Console).then(|| name.into()), ..self }
    }

    pub fn take_outputs(&mut self) -> Vec<SessionOutput> {
        std::mem::take(&mut self.outputs)
    }

    /// When [`ClientSession::tick`] next has something to do.
    pub fn deadline_ms(&self) -> Option<u64> {
        let ping = self.is_open().then_some(self.next_ping_ms);
        ping.into_iter().chain(self.outbox.next_resend_mono_ms()).min()
    }

    pub fn opened(&mut self, now: u64) {
        (self.heard_ms, self.next_ping_ms) = (now, now + limits::PING_EVERY_MS);
        self.outputs.extend(self.outbox.take_stops(0, now).into_iter().map(SessionOutput::Send));
        match self.is_deferred {
            true => {
                self.stage = SyncStage::Unsubscribed;
                self.outage = None;
            }
            // The runner forgets an unfinished snapshot when its connection closes, so start over.
            false => self.subscribe(self.cursor.clone().filter(|_| !self.history.lacks_rest), now),
        }
    }

    pub fn closed(&mut self, outage: Outage) {
        (self.stage, self.timing) = (SyncStage::Down, PingStats::default());
        self.in_flight.clear();
        self.history.link_dropped();
        self.picture.link_dropped();
        if self.outage.replace(outage.clone()).as_ref() != Some(&outage) {
            self.emit(Update::Down(outage));
        }
        self.outputs.extend(self.outbox.link_dropped().into_iter().map(SessionOutput::Update));
    }

    /// Notes that bytes arrived at `when`, even if they are not yet a whole message.
    pub fn heard(&mut self, when: u64) {
        self.heard_ms = self.heard_ms.max(when);
    }

    pub fn tick(&mut self, now: u64) {
        let overdue = self.outbox.take_stops(limits::STOP_RESEND_MS, now);
        if !overdue.is_empty() {
            self.outputs.push(SessionOutput::SendOnSideConnection(overdue));
        }
        if !self.is_open() || now < self.next_ping_ms {
            return;
        }
        self.next_ping_ms = now + limits::PING_EVERY_MS;
        if now >= self.heard_ms + limits::REDIAL_AFTER_MS || self.in_flight.len() > MAX_UNANSWERED {
            return self.hang_up(OutageKind::Unreachable.because("it stopped answering"));
        }
        if self.heard_ms > self.heartbeat_ms {
            self.heartbeat(now);
        }
        self.send_request(OpenRequest::Ping, "ping", &serde_json::Map::new(), now);
        if matches!(self.stage, SyncStage::Live) {
            self.inquire(now);
        }
        self.poll_telemetry(now);
        let is_reload_due = self.reload_ms.take_if(|due| *due <= now).is_some();
        if is_reload_due || self.timing.behind_ms(now) > limits::RESUBSCRIBE_BEHIND_MS {
            self.subscribe(None, now);
        }
    }

    pub fn request(&mut self, request: LinkRequest, now: u64) {
        match request {
            LinkRequest::Command(outgoing) => self.command(outgoing, now),
            LinkRequest::Subscribe if self.is_deferred => {
                self.is_deferred = false;
                if self.is_open() {
                    self.subscribe(None, now);
                }
            }
            LinkRequest::Reload => {
                self.cursor = None;
                if self.is_open() && !self.is_deferred {
                    self.subscribe(None, now);
                }
            }
            LinkRequest::Subscribe | LinkRequest::Unsubscribe | LinkRequest::ReleaseSite { .. } => {
            }
            LinkRequest::Abandon { command_id } => {
                let update = self.outbox.abandon(&command_id, now);
                self.outputs.extend(update.map(SessionOutput::Update));
            }
            LinkRequest::LoadPast { pages } => self.history.want(pages),
            LinkRequest::Picture(picture_id) => self.picture.want(picture_id),
            LinkRequest::Find(query) => self.history.search(query),
            LinkRequest::WatchTelemetry { mut robot_ids } => {
                robot_ids.truncate(limits::TELEMETRY_ROBOTS);
                self.watched = robot_ids;
                self.poll_telemetry(now);
            }
        }
        self.poll_pages(now);
    }

    pub fn receive(&mut self, text: &str, now: u64) {
        self.heard(now);

        let handled = Message::parse(text).and_then(|message| match message.method.as_deref() {
            Some("events") => message.params().map(|rpc::Events { events }| {
                self.events(events.into_iter().map(Event::decode).collect(), text.len());
            }),
            Some("synced") => message.params().map(|rpc::Synced { seq }| self.synced(seq)),
            Some(_) => Ok(()),
            None => self.reply(message, now),
        });
        if let Err(error) = handled {
            if matches!(self.stage, SyncStage::Live) {
                self.reload_ms.get_or_insert(now + RELOAD_DELAY_MS);
            }
            self.emit(Update::Garbled { cause: error.to_string() });
        }
        self.poll_pages(now);
    }

    pub fn receive_side_reply(&mut self, text: &str) {
        if let Ok(message) = Message::parse(text) {
            self.answer(message);
        }
    }

    fn is_open(&self) -> bool {
        !matches!(self.stage, SyncStage::Down)
    }

    fn emit(&mut self, update: Update) {
        self.outputs.push(SessionOutput::Update(update));
    }

    fn hang_up(&mut self, outage: Outage) {
        self.outputs.push(SessionOutput::HangUp);
        self.closed(outage);
    }

    fn send_request(&mut self, kind: OpenRequest, method: &str, params: &impl Serialize, now: u64) {
        self.last_id += 1;
        self.in_flight.insert(self.last_id, (kind, now));
        self.outputs.push(SessionOutput::Send(rpc::request(self.last_id, method, params)));
    }

    fn subscribe(&mut self, since: Option<Cursor>, now: u64) {
        self.stage = SyncStage::Subscribing;
        self.reload_ms.take_if(|_| since.is_none());
        self.timing.mark_received(u64::MAX);
        let abridge = self.detail != SyncDetail::Whole;
        let (headless, by) = (self.detail != SyncDetail::Console, self.operator.clone());
        let params = Subscribe { since, abridge, headless, by };
        self.send_request(OpenRequest::Subscribe, "subscribe", &params, now);
    }

    fn heartbeat(&mut self, now: u64) {
        self.heartbeat_ms = self.heard_ms;
        let update = self.timing.heartbeat(self.heard_ms, now).map(Update::Heartbeat);
        self.outputs.extend(update.map(SessionOutput::Update));
    }

    fn poll_pages(&mut self, now: u64) {
        if !matches!(self.stage, SyncStage::Live) {
            return;
        }
        if let Some((method, query)) = self.history.next_query(self.detail != SyncDetail::Whole) {
            self.send_request(OpenRequest::History, method, &query, now);
        }
        if let Some(query) = self.picture.next_query() {
            self.send_request(OpenRequest::Picture, "picture", &query, now);
        }
    }

    fn poll_telemetry(&mut self, now: u64) {
        let is_asked =
            || self.in_flight.values().any(|(it, _)| matches!(it, OpenRequest::Telemetry));
        let is_due = matches!(self.stage, SyncStage::Live) && now >= self.next_telemetry_ms;
        if is_due && !self.watched.is_empty() && !is_asked() {
            let query = TelemetryQuery { robot_ids: self.watched.clone() };
            self.send_request(OpenRequest::Telemetry, "telemetry", &query, now);
        }
    }

    fn events(&mut self, batch: Vec<Event>, batch_bytes: usize) {
        match (&mut self.stage, &mut self.cursor) {
            (SyncStage::Loading { bytes, .. }, _) if *bytes > MAX_SNAPSHOT_BYTES => {
                self.hang_up(OutageKind::Rejected.because("its present state is over 256 MiB"));
            }
            (SyncStage::Loading { events, bytes, .. }, _) => {
                events.extend(batch);
                *bytes += batch_bytes;
            }
            (SyncStage::Live, Some(cursor)) => {
                cursor.seq = batch.iter().map(|event| event.seq).fold(cursor.seq, u64::max);
                self.timing.mark_received(cursor.seq);
                self.emit(Update::Live(batch));
            }
            // These are the last events of a subscription that is being replaced.
            _ => {}
        }
    }

    fn synced(&mut self, seq: u64) {
        let SyncStage::Loading { stream, reset, is_outline, events, .. } = &mut self.stage else {
            return;
        };
        let cursor = Cursor { stream: std::mem::take(stream), seq };
        let (reset, events) = (*reset, std::mem::take(events));
        self.history.lacks_rest = *is_outline;
        if reset {
            self.history.restart();
        }
        self.timing.mark_received(seq);
        (self.stage, self.cursor) = (SyncStage::Live, Some(cursor.clone()));
        self.emit(Update::Synced { reset, events, cursor });
    }

    fn reply(&mut self, message: Message, now: u64) -> serde_json::Result<()> {
        let asked = message.id.as_ref().and_then(Value::as_u64);
        let Some((kind, asked_ms)) = asked.and_then(|id| self.in_flight.remove(&id)) else {
            self.answer(message);
            return Ok(());
        };
        let sample = |wall, uptime_ms| PingSample {
            sent_mono_ms: asked_ms,
            received_mono_ms: now,
            now: wall,
            uptime_ms,
        };
        match kind {
            OpenRequest::Subscribe => match result(message).map(Subscribed::with_traits) {
                Ok(hello) => {
                    self.timing.sample(sample(hello.now, hello.uptime_ms));
                    let (stream, reset, is_outline) =
                        (hello.stream.clone(), hello.reset, hello.outline);
                    self.stage =
                        SyncStage::Loading { stream, reset, is_outline, events: vec![], bytes: 0 };
                    self.outage = None;
                    self.emit(Update::Connected(hello));
                    self.heartbeat(now);
                }
                Err(refusal) => {
                    let cause = format!("subscribing failed: {refusal}");
                    self.hang_up(OutageKind::Rejected.because(cause));
                }
            },
            OpenRequest::Ping => {
                let pong: Pong = result(message).map_err(serde::de::Error::custom)?;
                self.timing.sample(sample(pong.now, pong.uptime_ms));
                self.heartbeat(now);
                if self.consoles != pong.consoles {
                    self.consoles.clone_from(&pong.consoles);
                    self.emit(Update::Consoles(pong.consoles));
                }
                if let (SyncStage::Live | SyncStage::Loading { reset: false, .. }, Some(cursor)) =
                    (&self.stage, &self.cursor)
                    && pong.seq > cursor.seq
                {
                    self.timing.announce(pong.seq, now);
                }
            }
            OpenRequest::History => {
                let page = result(message).unwrap_or_else(|refusal| {
                    if refusal.code != RefusalCode::Unsupported {
                        self.emit(Update::Garbled { cause: format!("history: {refusal}") });
                    }
                    HistoryPage::default()
                });
                let update = self.history.receive(page, now.saturating_sub(asked_ms));
                self.outputs.extend(update.map(SessionOutput::Update));
            }
            OpenRequest::Picture => {
                let update = self.picture.receive(result(message), now.saturating_sub(asked_ms));
                self.outputs.extend(update.map(SessionOutput::Update));
            }
            OpenRequest::Telemetry => {
                self.next_telemetry_ms = now + TELEMETRY_BACKOFF * now.saturating_sub(asked_ms);
                // A runner may lack this method. Then only its robot events carry telemetry.
                self.emit(Update::Telemetry(result(message).unwrap_or_default()));
            }
            OpenRequest::Inquiry { command_id, too_late } => {
                if let Ok(page) = result(message) {
                    self.on_inquiry_reply(&command_id, page, too_late);
                }
            }
        }
        Ok(())
    }
}
