//! The halt of a whole site: one message that every runner takes, and that the broker keeps for
//! those that are away. It is resent only to the runners that have not answered.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;

use super::{member::Member, outlet::Outlet};
use crate::{
    link::{Delivery, OutgoingCommand, RunnerName, Update},
    protocol::{Answer, Json, RefusalCode, Role, limits, rpc},
    site::{MAX_SITE_HALTS, SiteHalt, SiteRelease},
};

/// While answers keep coming, the broker is still busy with the first round, so a resend waits.
const LULL_MS: u64 = 250;
const LONGEST_WAIT_MS: u64 = 3 * limits::STOP_RESEND_MS;

#[derive(Default)]
pub struct SiteHalts {
    /// What the broker retains, by operator and role.
    halts: BTreeMap<String, SiteHalt>,
    releases: BTreeMap<String, SiteRelease>,
    own: Option<OwnHalt>,
    /// The runners whose answer the owner awaits, each with the id under which it asked.
    waiting: IndexMap<RunnerName, String>,
    told: Vec<SiteHalt>,
    /// The broker has sent all that it retains, on this connection.
    is_listed: bool,
    /// The halts to withdraw once one of these commands is accepted. The broker cannot refuse a
    /// late release as a runner does, so it gets none until a runner has shown one to be in time.
    releasing: Option<(Vec<String>, HashSet<String>)>,
}

struct OwnHalt {
    halt: SiteHalt,
    sent_ms: Option<u64>,
    answered_ms: u64,
    /// On this connection, the broker has shown that it holds this halt or the one that replaced it.
    is_kept: bool,
    /// It is `None` until the broker has returned this halt once.
    lineage: Option<Lineage>,
    /// Once the halt has been released or refused, what to tell the owner of any further runner.
    ended: Option<Delivery>,
    /// The answers that came before the owner had listed their runners.
    early: HashMap<RunnerName, Answer>,
}

/// The broker holds one halt for each operator, so their other clients' halts replace this one's.
struct Lineage {
    before: Option<String>,
    /// The id of this halt, or of the newest that has replaced it. Its release ends this halt too.
    newest: String,
}

fn keep<T>(retained: &mut BTreeMap<String, T>, key: String, value: Option<T>) {
    match value {
        Some(value) if retained.len() < MAX_SITE_HALTS || retained.contains_key(&key) => {
            drop(retained.insert(key, value))
        }
        _ => drop(retained.remove(&key)),
    }
}

impl SiteHalts {
    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty() || self.is_unkept()
    }

    /// Whether this client has a halt that the broker has not shown that it keeps.
    fn is_unkept(&self) -> bool {
        let own = self.own.as_ref().filter(|own| own.ended.is_none());
        own.is_some_and(|own| !own.is_kept)
    }

    /// `runner` is `None` if the owner knows no runner of the site yet.
    pub fn request(
        &mut self,
        runner: Option<&RunnerName>,
        command: OutgoingCommand,
        list: bool,
        outlet: &mut Outlet,
        now: u64,
    ) {
        let OutgoingCommand { command_id, by, reason, .. } = command;
        self.own.take_if(|own| own.halt.command_id != command_id);
        let own = self.own.get_or_insert_with(|| OwnHalt {
            halt: SiteHalt {
                from: outlet.id.clone(),
                command_id: command_id.clone(),
                by,
                reason,
                list,
            },
            sent_ms: None,
            answered_ms: 0,
            is_kept: false,
            lineage: None,
            ended: None,
            early: HashMap::new(),
        });
        if let Some(runner) = runner {
            let known = own.early.remove(runner).map(Delivery::Answered);
            match known.or(own.ended.clone()) {
                Some(state) => outlet.emit(runner, Update::Command { command_id, state }),
                None => {
                    if let Some(command_id) = self.waiting.insert(runner.clone(), command_id) {
                        outlet
                            .emit(runner, Update::Command { command_id, state: Delivery::Unknown });
                    }
                }
            }
        }
        if own.sent_ms.is_none() {
            self.broadcast(outlet, now);
        }
    }

    /// Publishes this client's halt, unless the broker is known to have it.
    pub fn broadcast(&mut self, outlet: &mut Outlet, now: u64) {
        let Some((own, role)) = self.own.as_mut().filter(|it| it.ended.is_none()).zip(outlet.role)
        else {
            return;
        };
        if role == Role::Watch {
            let refusal = RefusalCode::Forbidden.because(format!("{} may only watch", outlet.user));
            return self.withdraw(Delivery::Answered(Err(refusal)), outlet);
        }
        // A halt that has been out before may have been released or replaced since, so look first.
        if !own.is_kept && (own.lineage.is_none() || self.is_listed) {
            own.sent_ms = Some(now);
            tracing::info!(command_id = own.halt.command_id, "halting the site");
            outlet.retain("all/halt", &own.halt);
        }
    }

    pub fn resend(
        &mut self,
        members: &IndexMap<RunnerName, Member>,
        outlet: &mut Outlet,
        now: u64,
    ) {
        let Some(own) = self.own.as_mut().filter(|own| own.ended.is_none()) else { return };
        let waited_ms = now - own.sent_ms.unwrap_or(0);
        let is_lull = now >= own.answered_ms + LULL_MS || waited_ms >= LONGEST_WAIT_MS;
        if waited_ms < limits::STOP_RESEND_MS || !is_lull || outlet.role.is_none() {
            return;
        }
        own.sent_ms = Some(now);
        for member in
            self.waiting.keys().filter_map(|name| members.get(name)).filter(|it| !it.is_gone())
        {
            outlet.publish(&format!("to/{}/halt", member.runner), &own.halt);
        }
        self.broadcast(outlet, now);
    }

    /// Returns false if `message` answers something else.
    pub fn answer(
        &mut self,
        runner: &RunnerName,
        message: &Json,
        outlet: &mut Outlet,
        now: u64,
    ) -> bool {
        let Some((own, message)) = self.own.as_mut().zip(message.read::<rpc::Message>().ok())
        else {
            return false;
        };
        if message.id.as_ref().and_then(|id| id.as_str()) != Some(&own.halt.command_id) {
            return false;
        }
        let answer = message.into_answer();
        own.answered_ms = now;
        match self.waiting.swap_remove(runner) {
            Some(command_id) => outlet
                .emit(runner, Update::Command { command_id, state: Delivery::Answered(answer) }),
            None if own.early.len() < super::MAX_RUNNERS => {
                drop(own.early.insert(runner.clone(), answer))
            }
            None => {}
        }
        true
    }

    /// Returns false if the owner awaits no such answer. A halt that is out stays with the broker.
    pub fn abandon(&mut self, runner: &RunnerName, command_id: &str, outlet: &mut Outlet) -> bool {
        let is_awaited = self.waiting.get(runner).is_some_and(|id| id == command_id);
        if is_awaited || *runner == outlet.client.site {
            self.waiting.swap_remove(runner);
            outlet.emit(
                runner,
                Update::Command { command_id: command_id.into(), state: Delivery::Unknown },
            );
            self.own.take_if(|_| self.waiting.is_empty());
        }
        is_awaited
    }

    fn withdraw(&mut self, state: Delivery, outlet: &mut Outlet) {
        let Some(own) = self.own.as_mut().filter(|own| own.ended.is_none()) else { return };
        own.ended = Some(state.clone());
        // The owner waits on the site itself while that has no runner.
        let of_site = (outlet.client.site.clone(), own.halt.command_id.clone());
        for (runner, command_id) in self.waiting.drain(..).chain(self.is_listed.then_some(of_site))
        {
            outlet.emit(&runner, Update::Command { command_id, state: state.clone() });
        }
    }

    /// A broker that restarts may have kept nothing.
    pub fn forget_retained(&mut self) {
        (self.halts, self.releases, self.is_listed) = Default::default();
        self.own.iter_mut().for_each(|own| own.is_kept = false);
    }

    pub fn listed(&mut self, outlet: &mut Outlet, now: u64) {
        self.is_listed = true;
        if self.own.as_ref().is_some_and(|own| own.lineage.is_some()) {
            self.broadcast(outlet, now);
        }
        self.tell(outlet);
    }

    pub fn halt_retained(
        &mut self,
        operator: &str,
        role: Role,
        halt: Option<SiteHalt>,
        outlet: &mut Outlet,
    ) {
        let key = format!("{operator}/{}", role.name());
        let is_own_topic = operator == outlet.user && Some(role) == outlet.role;
        if let Some((own, halt)) = self.own.as_mut().zip(halt.as_ref()).filter(|_| is_own_topic) {
            let id = &halt.command_id;
            match &mut own.lineage {
                // The broker has gone back to an earlier state.
                Some(lineage) if lineage.before.as_ref() == Some(id) => own.is_kept = false,
                Some(lineage) => (lineage.newest, own.is_kept) = (id.clone(), true),
                None if *id == own.halt.command_id => {
                    let before = self.halts.get(&key).map(|it| it.command_id.clone());
                    (own.lineage, own.is_kept) =
                        (Some(Lineage { before, newest: id.clone() }), true);
                }
                None => {}
            }
        }
        let halt =
            halt.filter(|_| role != Role::Watch).map(|it| SiteHalt { by: operator.into(), ..it });
        keep(&mut self.halts, key, halt);
        self.withdraw_if_released(outlet);
    }

    pub fn release_retained(
        &mut self,
        operator: &str,
        release: Option<SiteRelease>,
        outlet: &mut Outlet,
    ) {
        keep(&mut self.releases, operator.into(), release);
        self.withdraw_if_released(outlet);
    }

    fn withdraw_if_released(&mut self, outlet: &mut Outlet) {
        let Some(own) = self.own.as_ref().filter(|own| own.ended.is_none()) else { return };
        let by_newest = own.lineage.as_ref().and_then(|it| self.releaser(&it.newest));
        if let Some(by) = by_newest.or(self.releaser(&own.halt.command_id)).cloned() {
            outlet.emit(&outlet.client.site.clone(), Update::SiteReleased { by });
            self.withdraw(Delivery::Unknown, outlet);
        }
    }

    fn releaser(&self, command_id: &String) -> Option<&String> {
        self.releases.iter().find(|(_, it)| it.command_ids.contains(command_id)).map(|(by, _)| by)
    }

    fn is_released(&self, command_id: &String) -> bool {
        self.releaser(command_id).is_some()
    }

    pub fn begin_release(&mut self, seen: Vec<String>, awaits_runner: bool, outlet: &mut Outlet) {
        self.releasing = awaits_runner.then(|| (seen.clone(), HashSet::new()));
        if !awaits_runner {
            self.release(&seen, outlet);
        }
    }

    pub fn note_fleet_release(&mut self, command_id: &str) {
        let sent = self.releasing.as_mut().filter(|(_, sent)| sent.len() < super::MAX_RUNNERS);
        sent.map(|(_, sent)| sent.insert(command_id.into()));
    }

    /// Looks for an accepted release among the updates from `first` on.
    pub fn continue_release(&mut self, first: usize, outlet: &mut Outlet) {
        let accepted = self.releasing.take_if(|(_, sent)| {
            outlet.updates[first..].iter().any(|(_, update)| {
                matches!(update, Update::Command { command_id, state: Delivery::Answered(Ok(_)) } if sent.contains(command_id))
            })
        });
        accepted.inspect(|(seen, _)| self.release(seen, outlet));
    }

    /// The new release replaces this operator's last, so it repeats the halts that are still retained.
    fn release(&mut self, seen: &[String], outlet: &mut Outlet) {
        let retained = self.halts.values().map(|halt| &halt.command_id);
        let ended = retained.filter(|id| seen.contains(id) || self.is_released(id));
        if outlet.role == Some(Role::Control) && !outlet.client.read_only {
            outlet.retain("all/release", &SiteRelease { command_ids: ended.cloned().collect() });
        }
    }

    /// Tells the owner which halts are in force, if that has changed.
    pub fn tell(&mut self, outlet: &mut Outlet) {
        let in_force = self.halts.values().filter(|halt| !self.is_released(&halt.command_id));
        let in_force = Vec::from_iter(in_force.cloned());
        if in_force != self.told {
            self.told.clone_from(&in_force);
            outlet.emit(&outlet.client.site.clone(), Update::SiteHalts(in_force));
        }
    }
}
