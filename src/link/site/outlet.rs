//! What the parts of a site's session share: who this client is, and what they have to send and tell.

use serde::Serialize;

use crate::{
    link::{RunnerName, SyncDetail, Update},
    protocol::Role,
    site::{Packet, Topics, publish, retain, subscribe},
};

#[derive(Clone, Debug)]
pub struct SiteClient {
    /// The name under which the site is shown. Its runners' names begin with it.
    pub site: RunnerName,
    pub detail: SyncDetail,
    /// The name that this client claims, which counts only if the broker vouches for none.
    pub operator: String,
    pub read_only: bool,
}

pub struct Outlet {
    pub client: SiteClient,
    pub topics: Topics,
    /// The user's name at the broker.
    pub user: String,
    /// Tells this client from the user's others.
    pub id: String,
    /// The best role that the broker's ACL allows. It is `None` until this connection has shown one.
    pub role: Option<Role>,
    pub channels_opened: u64,
    pub packets: Vec<Packet>,
    pub updates: Vec<(RunnerName, Update)>,
}

impl Outlet {
    /// Does nothing while there is no connection, so that no command is ever queued.
    pub fn publish(&mut self, rest: &str, payload: &impl Serialize) {
        let message = self.topic(rest).map(|topic| publish(topic, payload));
        self.packets.extend(message.map(Packet::Publish));
    }

    pub fn retain(&mut self, rest: &str, payload: &impl Serialize) {
        let message = self.topic(rest).map(|topic| retain(topic, payload));
        self.packets.extend(message.map(Packet::Publish));
    }

    fn topic(&self, rest: &str) -> Option<String> {
        Some(self.topics.of_operator(&self.user, self.role?.name(), rest))
    }

    pub fn subscribe(&mut self, filter: String) {
        self.packets.push(subscribe(filter));
    }

    pub fn emit(&mut self, name: &RunnerName, mut update: Update) {
        let session = match &mut update {
            Update::Connected(session) => Some(session),
            Update::Summary(summary) => Some(&mut summary.session),
            _ => None,
        };
        if let Some(session) = session.filter(|_| self.client.read_only) {
            (session.role, session.methods) = (Role::Watch, Vec::new());
        }
        self.updates.push((name.clone(), update));
    }
}
