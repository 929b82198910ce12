//! Runs the ordinary session with one runner of a site, over channels in place of connections.

use super::outlet::Outlet;
use crate::{
    link::{
        Delivery, LinkRequest, Outage, OutageKind, RunnerName, SyncDetail, Update, driver,
        session::{ClientSession, SessionOutput},
    },
    protocol::Json,
    site::{Arrival, Channel, Frame, SIDE_CHANNEL},
};

const REOPEN_AFTER_MS: u64 = 500;

pub struct Line {
    pub session: ClientSession,
    name: RunnerName,
    topic: String,
    channel: Option<Channel>,
    reopen_ms: u64,
    /// The owner wants the runner's events until this time.
    pub wanted_until_ms: u64,
    pub is_subscribed: bool,
    /// The session's updates tell of the runner, in place of its summaries.
    pub is_leading: bool,
    /// The updates that wait for the first sync, since a summary in between would undo them.
    held: Vec<Update>,
}

impl Line {
    pub fn new(name: RunnerName, runner: &str, outlet: &Outlet) -> Self {
        let session =
            ClientSession::new(outlet.client.detail).with_operator(&outlet.client.operator);
        Self {
            session: session.deferred(),
            name,
            topic: format!("to/{runner}/frame"),
            channel: None,
            reopen_ms: 0,
            wanted_until_ms: 0,
            is_subscribed: false,
            is_leading: outlet.client.detail == SyncDetail::Whole,
            held: Vec::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.channel.is_some()
    }

    pub fn is_needed(&self, now: u64) -> bool {
        now < self.wanted_until_ms || !self.session.is_settled()
    }

    pub fn subscribe(&mut self, now: u64) {
        self.is_subscribed = true;
        self.session.request(LinkRequest::Subscribe, now);
    }

    pub fn open(&mut self, outlet: &mut Outlet, now: u64) {
        if !self.is_open() && outlet.role.is_some() && now >= self.reopen_ms {
            outlet.channels_opened += 1;
            self.channel = Some(Channel::new(outlet.channels_opened, outlet.id.clone()));
            self.session.opened(now);
        }
    }

    pub fn hang_up(&mut self, outlet: &mut Outlet, now: u64) {
        if let Some(channel) = self.channel.take() {
            outlet.publish(&self.topic, &channel.close("the client has left"));
        }
        self.reopen_ms = now + REOPEN_AFTER_MS;
    }

    pub fn lose(&mut self, outage: Outage, outlet: &mut Outlet, now: u64) {
        self.hang_up(outlet, now);
        self.session.closed(outage);
        self.flush(outlet, now);
    }

    pub fn receive(&mut self, frame: Frame, outlet: &mut Outlet, now: u64) {
        match self.channel.as_mut().filter(|channel| channel.id == frame.channel) {
            Some(channel) => match channel.accept(frame) {
                Arrival::Message(message) => self.session.receive(message.text(), now),
                Arrival::Nothing => {}
                Arrival::Closed(cause) => {
                    self.lose(OutageKind::Unreachable.because(cause), outlet, now)
                }
            },
            None => frame.message.iter().for_each(|it| self.session.receive_side_reply(it.text())),
        }
        self.flush(outlet, now);
        if let Some(channel) = self.channel.as_mut().filter(|it| it.owes_acknowledgement()) {
            outlet.publish(&self.topic, &channel.frame(None));
        }
    }

    pub fn flush(&mut self, outlet: &mut Outlet, now: u64) {
        for output in self.session.take_outputs() {
            match (output, &mut self.channel) {
                (SessionOutput::Send(text), Some(channel)) => {
                    outlet.publish(&self.topic, &channel.frame(Some(&text)))
                }
                (SessionOutput::Send(_), None) => {}
                (SessionOutput::SendOnSideConnection(stops), _) => {
                    for message in stops.iter().map(|stop| Json::parse(stop).ok()) {
                        let (from, channel) = (outlet.id.clone(), SIDE_CHANNEL);
                        outlet.publish(
                            &self.topic,
                            &Frame { from, channel, message, ..Frame::default() },
                        );
                    }
                }
                (SessionOutput::HangUp, _) => self.hang_up(outlet, now),
                (SessionOutput::Update(update), _) => self.forward(update, outlet, now),
            }
        }
    }

    fn forward(&mut self, update: Update, outlet: &mut Outlet, now: u64) {
        driver::log(&update);
        match &update {
            // Only a subscribed session can ask the runner what became of the command.
            Update::Command { state: Delivery::Unknown, .. } => self.subscribe(now),
            Update::Command { .. } => {}
            _ if self.is_leading => {}
            Update::Synced { .. } => {
                self.is_leading = true;
                self.held.drain(..).for_each(|held| outlet.emit(&self.name, held));
            }
            Update::Connected(_) => return self.held = vec![update],
            Update::Heartbeat(_) if !self.held.is_empty() => {
                self.held.truncate(1);
                return self.held.push(update);
            }
            _ => return,
        }
        outlet.emit(&self.name, update);
    }
}
