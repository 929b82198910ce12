//! Shows a runner once if it has a link of its own and is also on a site. It goes by its own link's
//! name. The site takes over while that link is down, and stops go both ways. No I/O.

use std::collections::{HashMap, VecDeque};

use hashlink::LruCache;

use super::{Delivery, LinkRequest, RunnerName, Update};
use crate::protocol::{Role, limits, rpc::Subscribed};

const MAX_STOPS: usize = 1_000;

#[derive(Default)]
pub struct Twins {
    /// The links of each kind, by the stream that their runner last named.
    own_links: Streams,
    members: Streams,
    by_own_link: HashMap<RunnerName, Twin>,
    by_member: HashMap<RunnerName, RunnerName>,
    /// What to tell the owner, and what to ask of links, under their real names.
    pub updates: VecDeque<(RunnerName, Update)>,
    pub requests: Vec<(RunnerName, LinkRequest)>,
}

#[derive(Default)]
struct Streams {
    by_stream: HashMap<String, (RunnerName, Role)>,
    by_name: HashMap<RunnerName, String>,
}

struct Twin {
    member: RunnerName,
    is_own_link_up: bool,
    /// When the own link last brought anything, by its heartbeats.
    heard_mono_ms: Option<u64>,
    /// The stops that went both ways, and whether each has been answered.
    stops: LruCache<String, bool>,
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
    fn note(&mut self, name: &RunnerName, session: &Subscribed) {
        if self.by_name.get(name) != Some(&session.stream) {
            self.forget(name);
            self.by_name.insert(name.clone(), session.stream.clone());
            self.by_stream.insert(session.stream.clone(), (name.clone(), session.role));
        }
    }

    fn forget(&mut self, name: &RunnerName) {
        self.by_name.remove(name).map(|stream| self.by_stream.remove(&stream));
    }
}

impl Twins {
    /// Forgets a link that has been removed. Returns the site's name for its runner, if it had one.
    pub fn forget(&mut self, name: &RunnerName) -> Option<RunnerName> {
        self.own_links.forget(name);
        self.members.forget(name);
        let member = self.by_own_link.remove(name)?.member;
        self.by_member.remove(&member);
        Some(member)
    }

    /// The name that a site's runner goes by, if it also has a link of its own.
    pub fn own_name(&self, member: &RunnerName) -> Option<&RunnerName> {
        self.by_member.get(member)
    }

    pub fn is_hidden(&self, member: &RunnerName) -> bool {
        self.by_member.contains_key(member)
    }

    pub fn send(&mut self, name: &RunnerName, request: LinkRequest) {
        let Some(twin) = self.by_own_link.get_mut(name) else {
            return self.requests.push((name.clone(), request));
        };
        let goes_both_ways = match &request {
            LinkRequest::Command(command) if command.action.method().is_stop() => {
                twin.stops.insert(command.command_id.clone(), false);
                true
            }
            other => matches!(other, LinkRequest::Abandon { .. }),
        };
        if goes_both_ways || !twin.is_own_link_up {
            self.requests.push((twin.member.clone(), request.clone()));
        }
        if goes_both_ways || twin.is_own_link_up {
            self.requests.push((name.clone(), request));
        }
    }

    pub fn receive(&mut self, name: RunnerName, is_member: bool, update: Update) {
        self.pair(&name, is_member, &update);
        let own = self.by_member.get(&name).unwrap_or(&name).clone();
        let Some(twin) = self.by_own_link.get_mut(&own) else {
            return self.updates.push_back((name, update));
        };
        let other = if is_member { own.clone() } else { twin.member.clone() };
        let is_shown = match &update {
            Update::Command { command_id, state } => match twin.stops.get_mut(command_id) {
                Some(true) => false,
                Some(is_answered) if matches!(state, Delivery::Answered(_)) => {
                    *is_answered = true;
                    let command_id = command_id.clone();
                    self.requests.push((other, LinkRequest::Abandon { command_id }));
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
                self.requests.push((other, LinkRequest::Unsubscribe));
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

    fn pair(&mut self, name: &RunnerName, is_member: bool, update: &Update) {
        let session = match update {
            Update::Connected(session) => session,
            Update::Summary(summary) => &summary.session,
            Update::Down(_) if !is_member => return self.own_links.forget(name),
            _ => return,
        };
        if is_member { &mut self.members } else { &mut self.own_links }.note(name, session);
        let [own, member] =
            [&self.own_links, &self.members].map(|it| it.by_stream.get(&session.stream));
        let Some(((own, own_role), (member, site_role))) = own.zip(member) else { return };
        // Hiding the way that allows more would take commands away from the operator.
        if own_role.includes(*site_role)
            && !self.by_own_link.contains_key(own)
            && !self.is_hidden(member)
        {
            let twin = Twin {
                member: member.clone(),
                is_own_link_up: true,
                heard_mono_ms: None,
                stops: LruCache::new(MAX_STOPS),
            };
            self.by_own_link.insert(own.clone(), twin);
            self.by_member.insert(member.clone(), own.clone());
            self.requests.push((member.clone(), LinkRequest::Unsubscribe));
            self.updates.push_back((member.clone(), Update::Removed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        link::{Heartbeat, OutageKind, OutgoingCommand},
        protocol::{Accepted, Action},
    };

    fn connected(role: Role) -> Update {
        Update::Connected(Subscribed { stream: "run".into(), role, ..Subscribed::default() })
    }

    fn paired() -> (Twins, RunnerName, RunnerName) {
        let (mut twins, own, member) =
            (Twins::default(), RunnerName::from("dock"), RunnerName::from("yard/dock"));
        twins.receive(member.clone(), true, connected(Role::Control));
        twins.receive(own.clone(), false, connected(Role::Control));
        assert!(twins.updates.contains(&(member.clone(), Update::Removed)));
        (twins.updates, twins.requests) = Default::default();
        (twins, own, member)
    }

    #[test]
    fn the_site_speaks_under_the_own_links_name_only_while_that_is_down() {
        let (mut twins, own, member) = paired();
        let (news, down) =
            (Update::Live(Vec::new()), Update::Down(OutageKind::Unreachable.because("cut")));
        twins.receive(member.clone(), true, news.clone());
        twins.receive(own.clone(), false, down.clone());
        twins.receive(member.clone(), true, news.clone());
        twins.receive(own.clone(), false, down.clone());
        twins.send(&own, LinkRequest::Subscribe);
        assert_eq!(twins.updates, [(own.clone(), down), (own.clone(), news)]);
        let asked = [
            (own, LinkRequest::Reload),
            (member.clone(), LinkRequest::Reload),
            (member, LinkRequest::Subscribe),
        ];
        assert_eq!(twins.requests, asked);
    }

    #[test]
    fn the_site_takes_over_from_a_link_that_has_gone_silent() {
        let (mut twins, own, member) = paired();
        let heard =
            |heard_mono_ms| Update::Heartbeat(Heartbeat { heard_mono_ms, ..Default::default() });
        twins.receive(own.clone(), false, heard(1_000));
        [3_000, 5_000, 7_000]
            .into_iter()
            .for_each(|at| twins.receive(member.clone(), true, heard(at)));
        assert_eq!(twins.updates, [(own.clone(), heard(1_000)), (own, heard(7_000))]);
        assert!(twins.requests.contains(&(member, LinkRequest::Reload)));
    }

    #[test]
    fn a_stop_goes_both_ways_and_the_first_answer_ends_the_other() {
        let (mut twins, own, member) = paired();
        let (command_id, action) =
            (String::from("c1"), Action::HaltRobot { robot_id: "amr".into() });
        let halt = OutgoingCommand {
            command_id: command_id.clone(),
            by: "ana".into(),
            reason: None,
            action,
            seen: None,
        };
        twins.send(&own, LinkRequest::Command(halt));
        assert_eq!(
            Vec::from_iter(twins.requests.drain(..).map(|(to, _)| to)),
            [member.clone(), own.clone()]
        );
        let delivery = |state| Update::Command { command_id: command_id.clone(), state };
        let answer = delivery(Delivery::Answered(Ok(Accepted::changed(true))));
        twins.receive(member, true, answer.clone());
        twins.receive(own.clone(), false, delivery(Delivery::Unknown));
        assert_eq!(twins.updates, [(own.clone(), answer)]);
        assert_eq!(twins.requests, [(own, LinkRequest::Abandon { command_id })]);
    }

    #[test]
    fn a_link_that_may_only_watch_does_not_hide_a_site_that_may_command() {
        let mut twins = Twins::default();
        twins.receive("yard/dock".into(), true, connected(Role::Control));
        twins.receive("dock".into(), false, connected(Role::Watch));
        assert!(!twins.is_hidden(&"yard/dock".into()));
    }
}
