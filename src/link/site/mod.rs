//! A client's side of a site. It lists every runner from summaries, and runs an ordinary session
//! with each runner that its owner commands or subscribes to. Only `driver` does I/O.

pub(super) mod driver;
mod halts;
mod line;
mod member;
mod members;
mod outlet;
#[cfg(test)]
mod tests;

use halts::SiteHalts;
use members::Members;
use outlet::Outlet;
pub use outlet::SiteClient;

use super::{
    LinkRequest, Outage, OutageKind, RunnerName, SyncDetail, Update, driver::refused_as_read_only,
};
use crate::{
    home::SafeName,
    protocol::{Action, Role, limits, new_id},
    site::{
        Frame, OperatorTopic, Packet, Publish, RunnerTopic, SIDE_CHANNEL, SiteUrl, Topic, Topics,
        Will, publish,
    },
};

const MAX_RUNNERS: usize = 20_000;
pub const MAX_SUBSCRIPTIONS: usize = 1_000;
/// How often the timers of the lines and of a halt are checked, while there are any.
const BUSY_TICK_MS: u64 = 100;
/// What the broker has not returned after this many tries, its ACL is taken to forbid.
const PROBES: u64 = 3;
/// The last message of joining. When it comes back, the broker has sent all that it retains.
const LISTED: &str = "listed";

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Down,
    Probing { tries: u64, watch_echoes: u64 },
    Listing,
    Listed,
}

/// All times here are milliseconds on this machine's monotonic clock.
pub struct SiteSession {
    url: SiteUrl,
    outlet: Outlet,
    members: Members,
    halts: SiteHalts,
    stage: Stage,
    /// Until the site has listed a runner, the owner shows the site itself as a link.
    is_shown_itself: bool,
    outage: Option<Outage>,
    ticked_ms: u64,
    next_second_ms: u64,
}

impl SiteSession {
    pub fn new(url: SiteUrl, client: SiteClient) -> Self {
        let outlet = Outlet {
            client,
            topics: Topics::new(url.site.as_str()),
            user: url.user.to_string(),
            id: new_id("client"),
            role: None,
            channels_opened: 0,
            packets: Vec::new(),
            updates: Vec::new(),
        };
        let (members, halts, outage, ticked_ms, next_second_ms) = Default::default();
        Self {
            url,
            outlet,
            members,
            halts,
            stage: Stage::Down,
            is_shown_itself: true,
            outage,
            ticked_ms,
            next_second_ms,
        }
    }

    pub fn take_packets(&mut self) -> Vec<Packet> {
        std::mem::take(&mut self.outlet.packets)
    }

    pub fn waiting_updates(&self) -> usize {
        self.outlet.updates.len()
    }

    pub fn take_updates(&mut self) -> Vec<(RunnerName, Update)> {
        std::mem::take(&mut self.outlet.updates)
    }

    pub fn deadline_ms(&self) -> u64 {
        let is_busy = self.members.has_lines() || self.halts.is_busy();
        if is_busy { self.ticked_ms + BUSY_TICK_MS } else { self.next_second_ms }
    }

    pub fn opened(&mut self, now: u64) {
        (self.stage, self.next_second_ms) =
            (Stage::Probing { tries: 1, watch_echoes: 0 }, now + limits::PING_EVERY_MS);
        let Outlet { topics, user, id, .. } = &self.outlet;
        let filters =
            Role::ALL.map(|role| topics.of_operator(user, role.name(), &format!("echo/{id}")));
        filters.into_iter().for_each(|filter| self.outlet.subscribe(filter));
        self.probe("role");
    }

    /// A broker drops what its ACL forbids without a word, so the first echo shows the best role.
    fn probe(&mut self, purpose: &str) {
        let Outlet { topics, user, id, packets, .. } = &mut self.outlet;
        let topics =
            Role::ALL.map(|role| topics.of_operator(user, role.name(), &format!("echo/{id}")));
        packets.extend(topics.map(|topic| Packet::Publish(publish(topic, &purpose))));
    }

    fn join(&mut self, role: Role, now: u64) {
        (self.stage, self.outlet.role, self.outage) = (Stage::Listing, Some(role), None);
        let Outlet { topics, user, id, .. } = &self.outlet;
        let (topics, replies) = (topics.clone(), format!("reply/{user}/{id}"));
        let one = self.url.runner.as_ref().map(|(account, name)| format!("{account}/{name}"));
        let runners = one.as_deref().unwrap_or("+/+");
        self.outlet.subscribe(topics.of_runner(runners, &replies));
        if one.is_none() {
            self.halts.forget_retained();
            self.outlet.subscribe(topics.of_operator("+", "control", "all/release"));
            self.outlet.subscribe(topics.of_operator("+", "+", "all/halt"));
        }
        // Stops go out before the summaries are asked for, which take a while on a large site.
        self.halts.broadcast(&mut self.outlet, now);
        self.members.all.values_mut().for_each(|member| member.await_news(now));
        self.members.tick(&mut self.outlet, now);
        for rest in ["summary", "will", "heartbeat"] {
            self.outlet.subscribe(topics.of_runner(runners, rest));
        }
        self.outlet
            .publish(&one.map_or("all/call".into(), |runner| format!("to/{runner}/call")), &());
        self.probe(LISTED);
    }

    pub fn closed(&mut self, outage: Outage, now: u64) {
        (self.stage, self.outlet.role) = (Stage::Down, None);
        self.outlet.packets.clear();
        self.report(outage, now);
    }

    fn report(&mut self, outage: Outage, now: u64) {
        if self.outage.replace(outage.clone()).as_ref() == Some(&outage) {
            return;
        }
        tracing::warn!(cause = outage.message, "the site is out of reach");
        for member in self.members.all.values_mut().filter(|member| !member.is_gone()) {
            member.lose(outage.clone(), &mut self.outlet, now);
        }
        if self.is_shown_itself {
            self.outlet.emit(&self.outlet.client.site.clone(), Update::Down(outage));
        }
    }

    pub fn tick(&mut self, now: u64) {
        self.ticked_ms = now;
        self.members.tick(&mut self.outlet, now);
        self.halts.resend(&self.members.all, &mut self.outlet, now);
        if now < self.next_second_ms {
            return;
        }
        self.next_second_ms = now + limits::PING_EVERY_MS;
        match self.stage {
            Stage::Down => return,
            Stage::Probing { tries, watch_echoes } => {
                if tries == PROBES {
                    let SiteUrl { user, site, .. } = &self.url;
                    let cause = format!(
                        "the broker returns nothing that {user} sends: its ACL must let {user} read and \
                         write reins/v1/{site}/operator/{user}/ROLE/#"
                    );
                    self.report(OutageKind::Rejected.because(cause), now);
                }
                self.stage = Stage::Probing { tries: tries + 1, watch_echoes };
                return self.probe("role");
            }
            Stage::Listing => self.probe(LISTED),
            Stage::Listed => {}
        }
        self.members.all.values_mut().for_each(|it| it.check_silence(&mut self.outlet, now));
        let SiteClient { detail, read_only, .. } = self.outlet.client;
        if detail == SyncDetail::Console
            && !read_only
            && self.url.runner.is_none()
            && self.outlet.role == Some(Role::Control)
        {
            self.outlet.publish("all/console", &());
        }
    }

    /// `name` is that of a runner, or of the site itself.
    pub fn request(&mut self, name: &RunnerName, request: LinkRequest, now: u64) {
        let Self { outlet, members, halts, .. } = self;
        match request {
            LinkRequest::Command(command) if outlet.client.read_only => {
                outlet.emit(name, refused_as_read_only(command.command_id))
            }
            LinkRequest::Command(command)
                if let (Action::HaltFleet { list }, None) =
                    (command.action.clone(), &self.url.runner) =>
            {
                halts.request(
                    members.all.contains_key(name).then_some(name),
                    command,
                    list,
                    outlet,
                    now,
                )
            }
            LinkRequest::Abandon { command_id } if halts.abandon(name, &command_id, outlet) => {}
            LinkRequest::ReleaseSite { command_ids, awaits_runner } => {
                halts.begin_release(command_ids, awaits_runner, outlet)
            }
            LinkRequest::Command(ref command)
                if matches!(command.action, Action::ReleaseFleet { .. }) =>
            {
                halts.note_fleet_release(&command.command_id);
                members.request(name, request, outlet, now)
            }
            request => members.request(name, request, outlet, now),
        }
    }

    pub fn receive(&mut self, message: &Publish, now: u64) {
        let Publish { topic, payload, .. } = message;
        match self.outlet.topics.read(topic) {
            Some(Topic::Runner { account, name, kind }) if self.outlet.role.is_some() => {
                let first = self.outlet.updates.len();
                self.hear_runner(account, name, kind, message, now);
                self.halts.continue_release(first, &mut self.outlet);
            }
            Some(Topic::Operator { name, role, kind, .. }) => {
                match kind {
                    OperatorTopic::Echo => {
                        self.hear_echo(role, serde_json::from_slice(payload).ok(), now)
                    }
                    OperatorTopic::Halt => self.halts.halt_retained(
                        name,
                        role,
                        serde_json::from_slice(payload).ok(),
                        &mut self.outlet,
                    ),
                    OperatorTopic::Release => self.halts.release_retained(
                        name,
                        serde_json::from_slice(payload).ok(),
                        &mut self.outlet,
                    ),
                    _ => {}
                }
                if self.stage == Stage::Listed {
                    self.halts.tell(&mut self.outlet);
                    self.show_runners();
                }
            }
            _ => {}
        }
    }

    fn hear_echo(&mut self, role: Role, purpose: Option<&str>, now: u64) {
        match (self.stage, self.outlet.role) {
            (Stage::Down, _) => {}
            // One lost echo must not make a watcher of an operator, whose stops would be refused.
            (Stage::Probing { tries, watch_echoes }, _)
                if role == Role::Watch && watch_echoes + 1 < PROBES =>
            {
                self.stage = Stage::Probing { tries, watch_echoes: watch_echoes + 1 };
                self.probe("role");
            }
            (Stage::Probing { .. }, _) => self.join(role, now),
            // The echo of the better role was lost the first time.
            (_, Some(known)) if !known.includes(role) => {
                self.join(role, now);
                self.members.all.values_mut().for_each(|it| it.reload(&mut self.outlet, now));
            }
            (Stage::Listing, _) if purpose == Some(LISTED) => {
                self.stage = Stage::Listed;
                self.halts.listed(&mut self.outlet, now);
                if self.members.all.is_empty() {
                    let which = if self.url.runner.is_some() {
                        "that runner has not"
                    } else {
                        "no runner has"
                    };
                    let cause = format!("{which} joined the site {}", self.url.site);
                    self.report(OutageKind::Exited.because(cause), now);
                }
            }
            _ => {}
        }
    }

    fn show_runners(&mut self) {
        if self.is_shown_itself && self.stage == Stage::Listed && !self.members.all.is_empty() {
            (self.is_shown_itself, self.outage) = (false, None);
            self.outlet.emit(&self.outlet.client.site.clone(), Update::Removed);
        }
    }

    fn hear_runner(
        &mut self,
        account: &str,
        own: &str,
        kind: RunnerTopic,
        message: &Publish,
        now: u64,
    ) {
        let Self { outlet, members, halts, .. } = self;
        let Publish { payload, retain, .. } = message;
        let name = RunnerName::from(match account == own {
            true => format!("{}/{account}", outlet.client.site),
            false => format!("{}/{account}/{own}", outlet.client.site),
        });
        let is_news =
            matches!(kind, RunnerTopic::Summary | RunnerTopic::Heartbeat) && !payload.is_empty();
        if is_news && !members.all.contains_key(&name) {
            let Some(runner) = account.parse::<SafeName>().ok().zip(own.parse().ok()) else {
                return;
            };
            let address = SiteUrl { runner: Some(runner), ..self.url.clone() }.to_string();
            members.add(&name, format!("{account}/{own}"), address, outlet, now);
        }
        let read = match (kind, members.all.get_mut(&name)) {
            (RunnerTopic::Reply, member) if !retain => {
                serde_json::from_slice(payload).map(|frame: Frame| {
                    let answer = frame.message.as_ref().filter(|_| frame.channel == SIDE_CHANNEL);
                    if !answer.is_some_and(|answer| halts.answer(&name, answer, outlet, now))
                        && let Some(line) = member.and_then(|it| it.line.as_mut())
                    {
                        line.receive(frame, outlet, now);
                    }
                })
            }
            (RunnerTopic::Summary, Some(member)) if payload.is_empty() => {
                return member.lose(
                    OutageKind::Exited.because("it has exited, and left the site"),
                    outlet,
                    now,
                );
            }
            (RunnerTopic::Summary, Some(member)) => serde_json::from_slice(payload)
                .map(|it| member.summarized(it, *retain, outlet, now)),
            (RunnerTopic::Heartbeat, Some(member)) if !retain => {
                serde_json::from_slice(payload).map(|it| member.beat(&it, outlet, now))
            }
            (RunnerTopic::Will, Some(member)) if !payload.is_empty() => {
                serde_json::from_slice(payload)
                    .map(|it: Will| member.will(&it.connection, outlet, now))
            }
            _ => Ok(()),
        };
        if let Some(error) = read.err().filter(|_| members.all.contains_key(&name)) {
            outlet.emit(&name, Update::Garbled { cause: error.to_string() });
        }
        self.show_runners();
    }
}
