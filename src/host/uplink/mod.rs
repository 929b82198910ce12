//! A runner's side of a site. It serves the site's clients through the same hub as any other.
//! Only `driver` does I/O.

mod channels;
pub mod driver;
mod halts;
mod presence;

use channels::{Caller, Channels};
use halts::SiteHalts;
use presence::Presence;

use super::hub::Hub;
use crate::{
    clock::Now,
    home::SafeName,
    protocol::{Access, Role, new_id},
    site::{
        OperatorTopic, Packet, Publish, RunnerTopic, SiteHalt, Topic, Topics, Will, publish,
        retain, subscribe,
    },
};

/// How long the broker has to return the runner's own message.
const ECHO_TIMEOUT_MS: u64 = 3_000;

#[derive(Debug)]
pub enum UplinkOutput {
    Send(Packet),
    /// Store these ids of the site's halts that have been carried out, for [`Uplink::new`].
    Remember(Vec<String>),
    /// The runner has joined the site. There may be something wrong with the broker's ACL.
    Joined(Option<AclFault>),
    /// Another runner has this one's account and name.
    Namesake,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AclFault {
    /// The runner could publish as an operator, so the broker vouches for no name.
    Open,
    /// The runner cannot publish on its own topics.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Down,
    Probing { until_ms: u64, is_open: bool },
    Joined { fault: Option<AclFault>, hears_consoles: bool },
}

pub struct Uplink {
    topics: Topics,
    /// `ACCOUNT/NAME`.
    runner: String,
    stage: Stage,
    /// What this runner's echoes carry, and whether it has had another's.
    mark: String,
    has_namesake: bool,
    /// The operator as whom it tries to publish. No user has this name.
    impostor: String,
    presence: Presence,
    channels: Channels,
    halts: SiteHalts,
    outputs: Vec<UplinkOutput>,
}

impl Uplink {
    pub fn new(site: &str, account: &str, name: &str, carried_out: Vec<String>) -> Self {
        Self {
            topics: Topics::new(site),
            runner: format!("{account}/{name}"),
            stage: Stage::Down,
            mark: new_id("run"),
            has_namesake: false,
            impostor: new_id("probe"),
            presence: Presence::default(),
            channels: Channels::default(),
            halts: SiteHalts::new(carried_out),
            outputs: Vec::new(),
        }
    }

    /// Returns the will for a new connection.
    pub fn dialling(&mut self) -> Publish {
        let connection = new_id("con");
        self.presence = Presence::new(connection.clone());
        retain(self.topics.of_runner(&self.runner, "will"), &Will { connection })
    }

    /// Sends itself one message that a sound ACL forbids, and then one that it allows.
    pub fn opened(&mut self, now: Now) {
        self.stage = Stage::Probing { until_ms: now.mono_ms + ECHO_TIMEOUT_MS, is_open: false };
        // The ACL must let the runner read this topic, so only a rule on writing can stop the echo.
        let rest = format!("to/{}/echo", self.runner);
        let forbidden = self.topics.of_operator(&self.impostor, "control", &rest);
        for topic in [forbidden, self.topics.of_runner(&self.runner, "echo")] {
            self.outputs.push(UplinkOutput::Send(subscribe(topic.clone())));
            self.publish(publish(topic, &self.mark));
        }
    }

    pub fn closed(&mut self, hub: &mut Hub) {
        self.stage = Stage::Down;
        self.channels.close_all(hub, "");
        self.channels.take_frames();
    }

    fn join(&mut self, fault: Option<AclFault>) {
        self.stage = Stage::Joined { fault, hears_consoles: false };
        // The releases come before the halts, so that a halt that has been released does nothing.
        for rest in [&format!("to/{}/+", self.runner), "all/release", "all/halt", "all/call"] {
            self.outputs
                .push(UplinkOutput::Send(subscribe(self.topics.of_operator("+", "+", rest))));
        }
        self.outputs.push(UplinkOutput::Joined(fault));
    }

    fn publish(&mut self, message: Publish) {
        self.outputs.push(UplinkOutput::Send(Packet::Publish(message)));
    }

    /// Answers once with this runner's own mark, so that the namesake learns of it too.
    fn meet_namesake(&mut self, echo_topic: &str) {
        if !std::mem::replace(&mut self.has_namesake, true) {
            self.publish(publish(echo_topic.to_owned(), &self.mark));
            self.outputs.push(UplinkOutput::Namesake);
        }
    }

    pub fn receive(&mut self, message: &Publish, hub: &mut Hub, now: Now) {
        let Some(topic) = self.topics.read(&message.topic) else { return };
        match (topic, self.stage) {
            (Topic::Runner { kind: RunnerTopic::Echo, .. }, _)
                if serde_json::from_slice(&message.payload).ok() != Some(&*self.mark) =>
            {
                self.meet_namesake(&message.topic);
            }
            (Topic::Operator { kind: OperatorTopic::Echo, name, .. }, _)
                if name != self.impostor => {}
            (
                Topic::Operator { kind: OperatorTopic::Echo, .. },
                Stage::Probing { until_ms, .. },
            ) => {
                self.stage = Stage::Probing { until_ms, is_open: true };
            }
            (Topic::Runner { kind: RunnerTopic::Echo, .. }, Stage::Probing { is_open, .. }) => {
                self.join(is_open.then_some(AclFault::Open))
            }
            // A frozen broker can return the probes after the time for them is over.
            (Topic::Operator { kind: OperatorTopic::Echo, .. }, Stage::Joined { .. }) => {
                self.join(Some(AclFault::Open))
            }
            (
                Topic::Runner { kind: RunnerTopic::Echo, .. },
                Stage::Joined { fault: Some(AclFault::Closed), .. },
            ) => self.join(None),
            (Topic::Operator { name, role, is_to_all, kind }, Stage::Joined { fault, .. })
                if let Ok(operator) = name.parse::<SafeName>() =>
            {
                let access = Access { role, operator: fault.is_none().then(|| name.into()) };
                let caller = Caller { operator, access };
                if let Err(error) = self.serve(kind, is_to_all, caller, message, hub, now) {
                    tracing::debug!(topic = message.topic, cause = ?error.classify(), "unreadable message");
                }
            }
            _ => {}
        }
    }

    fn serve(
        &mut self,
        kind: OperatorTopic,
        is_to_all: bool,
        caller: Caller,
        Publish { payload, retain, .. }: &Publish,
        hub: &mut Hub,
        now: Now,
    ) -> serde_json::Result<()> {
        let role = caller.access.role;
        match kind {
            OperatorTopic::Release if role == Role::Control => {
                self.halts.note_release(caller.operator, serde_json::from_slice(payload)?)
            }
            OperatorTopic::Halt if role != Role::Watch && (is_to_all || !retain) => {
                let halt: SiteHalt = serde_json::from_slice(payload)?;
                if self.halts.is_due(&halt.command_id, is_to_all) {
                    self.channels.receive(caller, self.halts.begin(halt), hub, now);
                }
            }
            // Nothing else may be stored for later, whoever asks the broker to.
            _ if *retain => {}
            OperatorTopic::Frame => {
                self.channels.receive(caller, serde_json::from_slice(payload)?, hub, now)
            }
            OperatorTopic::Call => self.presence.called(!is_to_all, now),
            OperatorTopic::Console if role == Role::Control => hub.console_heard(now),
            _ => {}
        }
        Ok(())
    }

    /// When [`Self::poll`] has something to do even if nothing happens.
    pub fn deadline_ms(&self) -> Option<u64> {
        match self.stage {
            Stage::Down => None,
            Stage::Probing { until_ms, .. } => Some(until_ms),
            Stage::Joined { .. } => Some(self.presence.deadline_ms()),
        }
    }

    /// Collects all that is due. Call it after each message, and whenever the hub has changed.
    pub fn poll(&mut self, hub: &mut Hub, now: Now) -> Vec<UplinkOutput> {
        if matches!(self.stage, Stage::Probing { until_ms, .. } if until_ms <= now.mono_ms) {
            self.join(Some(AclFault::Closed));
        }
        if let Stage::Joined { hears_consoles, .. } = &mut self.stage {
            // Only a policy that needs a console is worth a message from each of them every second.
            if !*hears_consoles && hub.control().policy().console_silence_ms().is_some() {
                *hears_consoles = true;
                let filter = self.topics.of_operator("+", "control", "all/console");
                self.outputs.push(UplinkOutput::Send(subscribe(filter)));
            }
            self.channels.poll(hub, now);
            self.send_frames();
            if let Some(message) = self.presence.poll(&self.topics, &self.runner, hub, now) {
                self.publish(message);
            }
        }
        std::mem::take(&mut self.outputs)
    }

    fn send_frames(&mut self) {
        for (recipient, frame) in self.channels.take_frames() {
            self.outputs.extend(self.halts.note_answer(&frame).map(UplinkOutput::Remember));
            self.publish(publish(
                self.topics.of_runner(&self.runner, &format!("reply/{recipient}")),
                &frame,
            ));
        }
    }

    /// The last messages of a runner that exits. It stays listed only if it may have left a robot moving.
    pub fn leave(&mut self, hub: &mut Hub, now: Now) -> Vec<UplinkOutput> {
        self.channels.poll(hub, now);
        self.channels.close_all(hub, "the runner has exited");
        self.send_frames();
        let summary = self.presence.summary(&self.topics, &self.runner, hub, now);
        let cleared = Publish { payload: Default::default(), ..summary.clone() };
        self.publish(summary);
        if hub.control().is_at_rest() {
            self.publish(cleared);
        }
        std::mem::take(&mut self.outputs)
    }
}
