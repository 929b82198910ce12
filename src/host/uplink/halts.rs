//! Decides which of the halts that the broker retains this runner has yet to carry out.

use std::collections::BTreeMap;

use hashlink::LinkedHashSet;

use crate::{
    home::SafeName,
    protocol::{Accepted, Action, Command, Json, Method, limits, rpc},
    site::{Frame, MAX_SITE_HALTS, SIDE_CHANNEL, SiteHalt, SiteRelease},
};

pub struct SiteHalts {
    /// The halts that are on disk. One that was released on this runner alone must not come back.
    carried_out: LinkedHashSet<String>,
    unanswered: LinkedHashSet<String>,
    releases: BTreeMap<SafeName, SiteRelease>,
}

fn remember(ids: &mut LinkedHashSet<String>, id: String) {
    ids.insert(id);
    if ids.len() > MAX_SITE_HALTS {
        ids.pop_front();
    }
}

impl SiteHalts {
    pub fn new(carried_out: Vec<String>) -> Self {
        let (unanswered, releases) = Default::default();
        Self { carried_out: carried_out.into_iter().collect(), unanswered, releases }
    }

    pub fn note_release(&mut self, operator: SafeName, release: SiteRelease) {
        if self.releases.len() < MAX_SITE_HALTS || self.releases.contains_key(&operator) {
            self.releases.insert(operator, release);
        }
    }

    /// A halt that is resent to this runner alone lacks an answer, so it is taken again.
    pub fn is_due(&self, command_id: &String, is_to_all: bool) -> bool {
        let is_released = self.releases.values().any(|it| it.command_ids.contains(command_id));
        let is_done = is_to_all && self.carried_out.contains(command_id);
        !is_released && !is_done && command_id.len() <= limits::ID_BYTES
    }

    /// Returns the frame in which its operator would have sent this halt to one runner.
    pub fn begin(&mut self, SiteHalt { from, command_id, by, reason, list }: SiteHalt) -> Frame {
        remember(&mut self.unanswered, command_id.clone());
        let command = Command::new(command_id, by, reason, Action::HaltFleet { list });
        let request = rpc::request(&*command.command_id, Method::HaltFleet.name(), &command);
        Frame {
            from,
            channel: SIDE_CHANNEL,
            message: Json::parse(&request).ok(),
            ..Frame::default()
        }
    }

    /// If `frame` says that a halt of the site is on disk, returns the ids of all that are.
    pub fn note_answer(&mut self, frame: &Frame) -> Option<Vec<String>> {
        let answer: rpc::Message =
            frame.message.as_ref().filter(|_| frame.channel == SIDE_CHANNEL)?.read().ok()?;
        let id = answer.id?.as_str()?.to_owned();
        let was_awaited = self.unanswered.remove(&id);
        let accepted = answer.result?.read::<Accepted>().ok()?;
        let is_on_disk = accepted.durable != Some(false);
        (was_awaited && is_on_disk && !self.carried_out.contains(&id)).then(|| {
            remember(&mut self.carried_out, id);
            self.carried_out.iter().cloned().collect()
        })
    }
}
