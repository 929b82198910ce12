//! The runners of a site, and the lines that a client has open to some of them.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{MAX_RUNNERS, MAX_SUBSCRIPTIONS, line::Line, member::Member, outlet::Outlet};
use crate::{
    link::{LinkRequest, OutageKind, RunnerName, SyncDetail, Update},
    protocol::Cursor,
};

/// A subscription outlasts its use by this long, so that scrolling to and fro costs nothing.
const LINGER_MS: u64 = 3_000;

#[derive(Default)]
pub struct Members {
    pub all: IndexMap<RunnerName, Member>,
    with_lines: BTreeSet<RunnerName>,
    subscribed: BTreeSet<RunnerName>,
    has_overflowed: bool,
}

impl Members {
    pub fn has_lines(&self) -> bool {
        !self.with_lines.is_empty()
    }

    pub fn add(
        &mut self,
        name: &RunnerName,
        runner: String,
        address: String,
        outlet: &mut Outlet,
        now: u64,
    ) {
        if self.all.len() >= MAX_RUNNERS {
            if !std::mem::replace(&mut self.has_overflowed, true) {
                // It stands for all that are left out, so that no total reads as complete.
                let name = RunnerName::from(format!("{}/(others)", outlet.client.site));
                let cause = format!("a client lists at most {MAX_RUNNERS} runners of a site");
                outlet.emit(&name, Update::Added { address });
                outlet.emit(&name, Update::Down(OutageKind::Rejected.because(cause)));
            }
            return;
        }
        outlet.emit(name, Update::Added { address });
        self.all.insert(name.clone(), Member::new(name.clone(), runner, now));
        // A command without a screen wants every runner's state, as it does over any other link.
        let detail = outlet.client.detail;
        if matches!(detail, SyncDetail::Abridged | SyncDetail::Whole) {
            self.request(name, LinkRequest::Subscribe, outlet, now);
        }
        if detail == SyncDetail::Whole && !self.subscribed.contains(name) {
            let cause = format!(
                "a client takes the events of at most {MAX_SUBSCRIPTIONS} runners of a site"
            );
            outlet.emit(name, Update::Down(OutageKind::Rejected.because(cause)));
        }
    }

    pub fn request(
        &mut self,
        name: &RunnerName,
        request: LinkRequest,
        outlet: &mut Outlet,
        now: u64,
    ) {
        let Some(member) = self.all.get_mut(name) else { return };
        let wanted_until_ms = match (&request, &mut member.line) {
            (LinkRequest::Unsubscribe, Some(line)) => {
                return line.wanted_until_ms = line.wanted_until_ms.min(now + LINGER_MS);
            }
            (LinkRequest::Reload, line) if !line.as_ref().is_some_and(|it| it.is_leading) => {
                return member.reload(outlet, now);
            }
            (LinkRequest::Subscribe, _) => u64::MAX,
            (LinkRequest::Find(_) | LinkRequest::Picture(Some(_)), _) => now + LINGER_MS,
            (LinkRequest::Command(_), _) | (_, Some(_)) => 0,
            (_, None) => return,
        };
        let subscribes = wanted_until_ms > 0 && !self.subscribed.contains(name);
        if subscribes && self.subscribed.len() >= MAX_SUBSCRIPTIONS {
            if let LinkRequest::Find(_) = request {
                outlet.emit(name, Update::Found { events: Vec::new(), more: false });
            }
            return;
        }
        // The summary's heartbeats time a start command only if it was decided on that summary's stream.
        let is_timed = |seen: &Cursor| member.is_live() && seen.stream == member.stream;
        let sample =
            matches!(&request, LinkRequest::Command(it) if it.seen.as_ref().is_some_and(is_timed))
                .then_some(member.sample);
        let is_gone = member.is_gone();
        self.with_lines.insert(name.clone());
        let line = member
            .line
            .get_or_insert_with(|| Line::new(name.clone(), &member.runner, outlet).into());
        line.wanted_until_ms = line.wanted_until_ms.max(wanted_until_ms);
        if subscribes {
            self.subscribed.insert(name.clone());
            line.subscribe(now);
        }
        if !is_gone {
            line.open(outlet, now);
        }
        if let Some(sample) = sample.filter(|_| line.is_open() && !line.is_leading) {
            line.session.overhear(sample);
        }
        line.session.request(request, now);
        line.flush(outlet, now);
    }

    /// Runs the lines' timers, opens those that are down, and ends those that are no longer needed.
    pub fn tick(&mut self, outlet: &mut Outlet, now: u64) {
        self.with_lines.retain(|name| {
            let Some(member) = self.all.get_mut(name) else { return false };
            if let Some(mut line) = member.line.take_if(|line| !line.is_needed(now)) {
                line.hang_up(outlet, now);
                self.subscribed.remove(name);
                if line.is_leading {
                    member.reload(outlet, now);
                }
            }
            let is_gone = member.is_gone();
            let Some(line) = &mut member.line else { return false };
            if !is_gone {
                line.open(outlet, now);
            }
            if line.session.deadline_ms().is_some_and(|deadline| deadline <= now) {
                line.session.tick(now);
            }
            line.flush(outlet, now);
            true
        });
    }
}
