//! Shows a runner once if it has a link of its own and is also on a site. It goes by its own link's
//! name. The site takes over while that link is down, and stops go both ways. No I/O.

mod releases;

use std::collections::{HashMap, HashSet, VecDeque};

use hashlink::LruCache;
use releases::Releases;
pub use releases::original_id;

use super::{Delivery, LinkRequest, RunnerName, Update};
use crate::protocol::{Method, Role, limits, rpc::Subscribed};

const MAX_STOPS: usize = 1_000;

#[derive(Default)]
pub struct Twins {
    /// The links of each kind, by the stream that their runner last named.
    own_links: Streams,
    members: Streams,
    by_own_link: HashMap<RunnerName, Twin>,
    by_member: HashMap<RunnerName, RunnerName>,
    /// The unsettled commands of each link. Their sender follows them by the link's name, so a site's
    /// runner keeps its name while it has any.
    commands: HashMap<RunnerName, HashSet<String>>,
    /// A one-off command follows its work after the answer too, so nothing counts as settled.
    is_one_off: bool,
    /// A one-off lock must also go through the site, which verifies the name, so no runner is hidden.
    is_locking: bool,
    /// The site's runners of which a one-off command has only the summary that the broker kept.
    unconfirmed: HashSet<RunnerName>,
    /// What to tell the owner, and what to ask of links, under their real names.
    pub updates: VecDeque<(RunnerName, Update)>,
    pub requests: VecDeque<(RunnerName, LinkRequest)>,
}

#[derive(Default)]
struct Streams {
    /// Each link's name and role, and its site if it has one.
    by_stream: HashMap<String, (RunnerName, Role, Option<RunnerName>)>,
    by_name: HashMap<RunnerName, String>,
}

struct Twin {
    member: RunnerName,
    site: RunnerName,
    is_own_link_up: bool,
    /// When the own link last brought anything, by its heartbeats.
    heard_mono_ms: Option<u64>,
    /// The stops that went both ways, and whether each has been answered.
    stops: LruCache<String, bool>,
    releases: Releases,
}

impl Twin {
    /// Whether the site has just heard the runner, long after its own link last did.
    fn is_outlasted_by(&self, update: &Update) -> bool {
        let heartbeat = match update {
            Update::Heartbeat(heartbeat) => Some(*heartbeat),
            Update::Summary(summary) => summary.heartbeat,
            _ => None,
        };
        let both = heartbeat.zip(self.heard_mono_ms);
        both.is_some_and(|(site, own_ms)| site.heard_mono_ms > own_ms + limits::STALE_AFTER_MS)
    }
}

impl Streams {
    fn note(&mut self, name: &RunnerName, site: Option<&RunnerName>, session: &Subscribed) {
        if self.by_name.get(name) != Some(&session.stream) {
            self.forget(name);
            self.by_name.insert(name.clone(), session.stream.clone());
            self.by_stream
                .insert(session.stream.clone(), (name.clone(), session.role, site.cloned()));
        }
    }

    fn forget(&mut self, name: &RunnerName) {
        self.by_name.remove(name).map(|stream| self.by_stream.remove(&stream));
    }
}

impl Twins {
    pub fn new(is_one_off: bool) -> Self {
        Self { is_one_off, ..Self::default() }
    }

    /// Forgets a link that has been removed. Returns the site's name for its runner, if it had one.
    pub fn forget(&mut self, name: &RunnerName) -> Option<RunnerName> {
        self.own_links.forget(name);
        self.members.forget(name);
        self.unconfirmed.remove(name);
        self.commands.remove(name);
        let member = self.by_own_link.remove(name)?.member;
        self.by_member.remove(&member);
        Some(member)
    }

    pub fn is_hidden(&self, member: &RunnerName) -> bool {
        self.by_member.contains_key(member)
    }

    /// Whether a hidden runner has yet to be heard through its site, which takes no release till then.
    pub fn awaits_site(&self) -> bool {
        self.by_member.keys().any(|member| self.unconfirmed.contains(member))
    }

    pub fn send(&mut self, name: &RunnerName, request: LinkRequest) {
        let Some(twin) = self.by_own_link.get_mut(name) else {
            // The halt of all robots goes to every link, so it needs no name kept.
            if let LinkRequest::Command(command) = &request
                && command.action.method() != Method::HaltFleet
            {
                self.commands.entry(name.clone()).or_default().insert(command.command_id.clone());
                self.is_locking |= self.is_one_off && command.action.method() == Method::LockRobot;
            }
            return self.requests.push_back((name.clone(), request));
        };
        let goes_both_ways = match &request {
            LinkRequest::Command(command) if command.action.method().is_stop() => {
                twin.stops.insert(command.command_id.clone(), false);
                true
            }
            LinkRequest::Command(command) if twin.is_own_link_up => {
                twin.releases.note(command);
                false
            }
            other => matches!(other, LinkRequest::Abandon { .. }),
        };
        if goes_both_ways || !twin.is_own_link_up {
            self.requests.push_back((twin.member.clone(), request.clone()));
        }
        if goes_both_ways || twin.is_own_link_up {
            self.requests.push_back((name.clone(), request));
        }
    }

    /// `site` is `None` for an update from a runner's own link.
    pub fn receive(&mut self, name: RunnerName, site: Option<&RunnerName>, mut update: Update) {
        let is_member = site.is_some();
        self.note_stream(&name, site, &update);
        if let Some(site) = site.filter(|_| self.is_one_off) {
            self.note_confirmation(&name, site, &update);
        }
        let own = self.by_member.get(&name).unwrap_or(&name).clone();
        let Some(twin) = self.by_own_link.get_mut(&own) else {
            let is_settled = self.settle(&name, &update);
            self.updates.push_back((name, update));
            if is_settled && let Some(stream) = self.members.by_name.get(&own).cloned() {
                self.pair(&stream);
            }
            return;
        };
        let other = if is_member { own.clone() } else { twin.member.clone() };
        if let Update::Command { command_id, state } = &mut update {
            if let Some(command) = twin.releases.second_try(command_id, state) {
                return self.requests.push_back((other, LinkRequest::Command(command)));
            }
            twin.releases.translate(command_id, state);
        }
        let is_shown = match &update {
            Update::Command { command_id, state } => match twin.stops.get_mut(command_id) {
                Some(true) => false,
                Some(is_answered) if matches!(state, Delivery::Answered(_)) => {
                    *is_answered = true;
                    let command_id = command_id.clone();
                    self.requests.push_back((other, LinkRequest::Abandon { command_id }));
                    true
                }
                _ => true,
            },
            // A link that is cut in silence takes ten seconds to say so, and the site need not wait.
            _ if is_member && twin.is_own_link_up && twin.is_outlasted_by(&update) => {
                twin.is_own_link_up = false;
                self.requests.extend([other, name].map(|link| (link, LinkRequest::Reload)));
                false
            }
            _ if is_member => !twin.is_own_link_up,
            Update::Heartbeat(heartbeat) => {
                twin.heard_mono_ms = Some(heartbeat.heard_mono_ms);
                twin.is_own_link_up
            }
            Update::Connected(_) if !twin.is_own_link_up => {
                (twin.is_own_link_up, twin.heard_mono_ms) = (true, None);
                self.requests.push_back((other, LinkRequest::Unsubscribe));
                self.updates.push_back((name, Update::AlsoOnSite(twin.site.clone())));
                true
            }
            Update::Down(_) if twin.is_own_link_up => {
                twin.is_own_link_up = false;
                self.requests.extend([name, other].map(|link| (link, LinkRequest::Reload)));
                true
            }
            _ => twin.is_own_link_up,
        };
        self.updates.extend(is_shown.then_some((own, update)));
    }

    /// Returns true if this update settles the last of a link's commands.
    fn settle(&mut self, name: &RunnerName, update: &Update) -> bool {
        let (Update::Command { command_id, .. }, false) = (update, self.is_one_off) else {
            return false;
        };
        let Some(commands) = self.commands.get_mut(name) else { return false };
        commands.remove(command_id);
        commands.is_empty() && self.commands.remove(name).is_some()
    }

    fn note_confirmation(&mut self, member: &RunnerName, site: &RunnerName, update: &Update) {
        if matches!(update, Update::Summary(summary) if summary.heartbeat.is_none()) {
            self.unconfirmed.insert(member.clone());
        } else if self.unconfirmed.remove(member)
            && let Some(own) = self.by_member.get(member)
        {
            // The update itself stays hidden, and would not wake an owner that waits for it.
            self.updates.push_back((own.clone(), Update::AlsoOnSite(site.clone())));
        }
    }

    fn note_stream(&mut self, name: &RunnerName, site: Option<&RunnerName>, update: &Update) {
        let session = match update {
            Update::Connected(session) => session,
            Update::Summary(summary) => &summary.session,
            Update::Down(_) if site.is_none() => return self.own_links.forget(name),
            _ => return,
        };
        if site.is_some() { &mut self.members } else { &mut self.own_links }
            .note(name, site, session);
        self.pair(&session.stream);
    }

    fn pair(&mut self, stream: &str) {
        let [own, member] = [&self.own_links, &self.members].map(|it| it.by_stream.get(stream));
        let Some(((own, own_role, _), (member, site_role, Some(site)))) = own.zip(member) else {
            return;
        };
        // Hiding the way that allows more would take commands away from the operator.
        if own_role.includes(*site_role)
            && !self.is_locking
            && !self.by_own_link.contains_key(own)
            && !self.is_hidden(member)
            && !self.commands.contains_key(member)
        {
            let twin = Twin {
                member: member.clone(),
                site: site.clone(),
                is_own_link_up: true,
                heard_mono_ms: None,
                stops: LruCache::new(MAX_STOPS),
                releases: Releases::default(),
            };
            self.by_own_link.insert(own.clone(), twin);
            self.by_member.insert(member.clone(), own.clone());
            self.commands.remove(own);
            self.requests.push_back((member.clone(), LinkRequest::Unsubscribe));
            self.updates.push_back((member.clone(), Update::Removed));
            self.updates.push_back((own.clone(), Update::AlsoOnSite(site.clone())));
        }
    }
}

#[cfg(test)]
mod tests;
