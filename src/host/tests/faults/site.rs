//! The real ends of a site, the runner's and a console's, on the model broker.

use super::{Simulation, broker::ModelBroker};
use crate::{
    clock::Now,
    host::{
        hub::Hub,
        uplink::{Uplink, UplinkOutput},
    },
    link::{
        LinkRequest, OutageKind, SyncDetail, Update,
        site::{SiteClient, SiteSession},
    },
    site::{Publish, SiteUrl},
};

pub struct RunnerEnd {
    pub uplink: Uplink,
    pub connection: Option<u64>,
}

impl RunnerEnd {
    pub fn new(carried_out: Vec<String>) -> Self {
        Self { uplink: Uplink::new("yard", "dock", "dock", carried_out), connection: None }
    }

    pub fn hear(
        &mut self,
        hub: &mut Hub,
        broker: &mut ModelBroker,
        world: &mut Simulation,
        now: Now,
    ) -> Vec<Publish> {
        match self.connection.map(|id| broker.receive(id, world.time)) {
            Some(Some(messages)) => return messages,
            Some(None) => {
                self.uplink.closed(hub);
                self.connection = None;
            }
            None => {
                self.connection = broker.connect(Some(self.uplink.dialling()), world);
                self.connection.inspect(|_| self.uplink.opened(now));
            }
        }
        Vec::new()
    }

    /// Returns the ids of the site's halts, if they are to be stored.
    pub fn tell(
        &mut self,
        hub: &mut Hub,
        broker: &mut ModelBroker,
        time: u64,
        now: Now,
    ) -> Option<Vec<String>> {
        let mut stored = None;
        for output in self.uplink.poll(hub, now) {
            match output {
                UplinkOutput::Send(packet) => broker.send(self.connection, packet, time),
                UplinkOutput::Remember(ids) => stored = Some(ids),
                UplinkOutput::Joined(_) | UplinkOutput::Namesake => {}
            }
        }
        stored
    }
}

pub struct ConsoleEnd {
    session: SiteSession,
    connection: Option<u64>,
    /// The halts that the console shows for the whole site.
    halts: Vec<String>,
    is_subscribed: bool,
}

impl ConsoleEnd {
    pub fn new(number: usize) -> Self {
        let url: SiteUrl = format!("mqtt://operator-{number}@broker/yard").parse().unwrap();
        let client = SiteClient {
            site: "yard".into(),
            detail: SyncDetail::Console,
            operator: String::new(),
            read_only: false,
        };
        Self {
            session: SiteSession::new(url, client),
            connection: None,
            halts: Vec::new(),
            is_subscribed: false,
        }
    }

    pub fn request(&mut self, request: LinkRequest, now: u64) {
        self.session.request(&"yard/dock".into(), request, now);
    }

    pub fn release_site(&mut self, now: u64) {
        self.session.request(
            &"yard".into(),
            LinkRequest::ReleaseSite { command_ids: self.halts.clone(), awaits_runner: true },
            now,
        );
    }

    /// Returns the updates about the runner.
    pub fn turn(
        &mut self,
        broker: &mut ModelBroker,
        world: &mut Simulation,
        now: u64,
    ) -> Vec<Update> {
        match self.connection.map(|id| broker.receive(id, world.time)) {
            Some(Some(messages)) => {
                messages.iter().for_each(|message| self.session.receive(message, now))
            }
            Some(None) => {
                self.session.closed(OutageKind::Unreachable.because("reset"), now);
                self.connection = None;
            }
            None => {
                self.connection = broker.connect(None, world);
                self.connection.inspect(|_| self.session.opened(now));
            }
        }
        self.is_subscribed ^= world.fault_occurs(6_000);
        self.request(
            if self.is_subscribed { LinkRequest::Subscribe } else { LinkRequest::Unsubscribe },
            now,
        );
        if self.session.deadline_ms() <= now {
            self.session.tick(now);
        }
        self.session
            .take_packets()
            .into_iter()
            .for_each(|it| broker.send(self.connection, it, world.time));
        let mut of_runner = Vec::new();
        for (name, update) in self.session.take_updates() {
            match update {
                Update::SiteHalts(halts) => {
                    self.halts = halts.into_iter().map(|it| it.command_id).collect()
                }
                update if &*name == "yard/dock" => of_runner.push(update),
                _ => {}
            }
        }
        of_runner
    }
}
