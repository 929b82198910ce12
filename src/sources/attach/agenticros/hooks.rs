//! The connected hooks, and whether AgenticROS is supervised through them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{hook_calls::HookLimits, messages::ToHook};
use crate::{
    control::source::{RestrictionChange, Restrictions, SourceEvent},
    policy::Policy,
    protocol::{RunnerState, RunnerUpdated, limits},
    sources::attach::{
        AttachMode,
        effects::{AttachEffects, Peer},
    },
};

const WAITING_FOR_HOOK: &str = "the hook has not checked in";
pub const FROZEN: &str = "AgenticROS has stopped answering";
/// Long enough for `npx` to fetch a package.
const START_TIMEOUT_MS: u64 = 30_000;
/// OpenClaw's gateway loads its plugins last, which takes it most of a minute on a busy machine.
const GATEWAY_START_TIMEOUT_MS: u64 = 180_000;
/// A server that has written a line has loaded its core, so its hook connects soon or never.
const HOOK_TIMEOUT_MS: u64 = 2_000;
const PING_EVERY_MS: u64 = 500;
/// This counts pings and not time, because reins may be the process that was held up.
const MAX_UNANSWERED_PINGS: u64 = limits::STALE_AFTER_MS / PING_EVERY_MS;
/// The gateway answers nothing for seconds each time that it loads its plugins. While it is held
/// up it can start nothing, so that is harmless unless it has work in progress.
const MAX_UNANSWERED_PINGS_WHILE_IDLE: u64 = 60_000 / PING_EVERY_MS;

/// One Node.js process that has loaded AgenticROS. There is nearly always just one.
#[derive(Default)]
pub struct Hook {
    pub problems: BTreeSet<String>,
    /// The hook has answered a ping, so it also has the restrictions that were sent before that ping.
    pub has_checked_in: bool,
    pub unanswered_pings: u64,
    /// `None` until the agent has run a mission. Before that the hook cannot call any tool.
    pub can_run_missions: Option<bool>,
}

pub struct Hooks {
    mode: AttachMode,
    connected: BTreeMap<u64, Hook>,
    restrictions: Restrictions,
    limits: HookLimits,
    next_ping_ms: u64,
    state: RunnerUpdated,
    /// Until this time AgenticROS counts as starting, and a missing hook raises no alert.
    starting_until_ms: Option<u64>,
}

pub fn first_state() -> RunnerUpdated {
    RunnerUpdated::new(RunnerState::NotSupervised, Some(WAITING_FOR_HOOK.into()))
}

impl Hooks {
    pub fn new(mode: AttachMode, now_ms: u64) -> Self {
        let (connected, restrictions, next_ping_ms) = Default::default();
        let starting_until_ms = Some(match mode {
            AttachMode::Mcp => now_ms + START_TIMEOUT_MS,
            AttachMode::HookOnly => now_ms + GATEWAY_START_TIMEOUT_MS,
        });
        let limits = HookLimits::new(mode, &Policy::default(), false);
        Self {
            mode,
            connected,
            restrictions,
            limits,
            next_ping_ms,
            state: first_state(),
            starting_until_ms,
        }
    }

    pub fn ids(&self) -> Vec<u64> {
        self.connected.keys().copied().collect()
    }

    pub fn get_mut(&mut self, hook_id: u64) -> Option<&mut Hook> {
        self.connected.get_mut(&hook_id)
    }

    /// The newest hook that can make a tool call for reins. A process that has disconnected from
    /// its robots runs no mission, but it may still have to stop following a person.
    pub fn tool_caller(&self, for_a_mission: bool) -> Option<u64> {
        let is_able = |hook: &Hook| hook.can_run_missions.is_some_and(|can| can || !for_a_mission);
        self.connected.iter().rfind(|(_, hook)| is_able(hook)).map(|(id, _)| *id)
    }

    pub fn send(&self, message: ToHook, effects: &mut AttachEffects) {
        let line = message.encode();
        self.connected.keys().for_each(|&id| effects.line(Peer::Hook(id), line.clone()));
    }

    pub fn connect(&mut self, hook_id: u64, effects: &mut AttachEffects) {
        self.connected.insert(hook_id, Hook::default());
        self.send(ToHook::Limits(&self.limits), effects);
        self.send(ToHook::Restrictions(&self.restrictions), effects);
        self.next_ping_ms = 0;
    }

    /// Returns false if the hook had already been removed.
    pub fn disconnect(&mut self, hook_id: u64, now_ms: u64) -> bool {
        let was_connected = self.connected.remove(&hook_id).is_some();
        if was_connected && self.mode == AttachMode::HookOnly && self.connected.is_empty() {
            // Without MCP this is the normal way to end, and a command that lives on is starting anew.
            self.starting_until_ms = Some(now_ms + GATEWAY_START_TIMEOUT_MS);
        }
        was_connected
    }

    pub fn change_restrictions(&mut self, change: RestrictionChange, effects: &mut AttachEffects) {
        self.restrictions.apply(change);
        self.send(ToHook::Restrictions(&self.restrictions), effects);
    }

    pub fn change_limits(&mut self, policy: &Policy, is_asking: bool, effects: &mut AttachEffects) {
        self.limits = HookLimits::new(self.mode, policy, is_asking);
        self.send(ToHook::Limits(&self.limits), effects);
    }

    /// Pings every hook if a ping is due, and returns whether it was.
    pub fn ping(&mut self, now_ms: u64, effects: &mut AttachEffects) -> bool {
        if self.connected.is_empty() || now_ms < self.next_ping_ms {
            return false;
        }
        self.next_ping_ms = now_ms + PING_EVERY_MS;
        self.connected.values_mut().for_each(|hook| hook.unanswered_pings += 1);
        self.send(ToHook::Ping, effects);
        true
    }

    pub fn server_spoke(&mut self, now_ms: u64) {
        self.starting_until_ms = self.starting_until_ms.map(|it| it.min(now_ms + HOOK_TIMEOUT_MS));
    }

    fn problem(&self) -> Option<String> {
        let problems = self.connected.values().flat_map(|hook| &hook.problems).join("; ");
        Some(problems).filter(|all| !all.is_empty())
    }

    /// Reports the runner's state if it has changed. Returns true if AgenticROS has just frozen.
    /// It is idle if it has no mission, and no goal or velocity is active.
    pub fn update_state(&mut self, is_idle: bool, effects: &mut AttachEffects) -> bool {
        // The robot link's stop may end the work of a frozen process, which is then no less frozen.
        let was_frozen = self.state.detail.as_deref() == Some(FROZEN);
        let allowed = match self.mode == AttachMode::HookOnly && is_idle && !was_frozen {
            true => MAX_UNANSWERED_PINGS_WHILE_IDLE,
            false => MAX_UNANSWERED_PINGS,
        };
        let checked_in = self.connected.values().filter(|hook| hook.has_checked_in);
        let fault = self.problem().or(match checked_in.map(|hook| hook.unanswered_pings).max() {
            Some(pings) => (pings > allowed).then(|| FROZEN.into()),
            None if self.state == first_state() => Some(WAITING_FOR_HOOK.into()),
            None => Some("no hook is connected".into()),
        });
        let state = if fault.is_some() { RunnerState::NotSupervised } else { RunnerState::Ready };
        let before = std::mem::replace(&mut self.state, RunnerUpdated::new(state, fault));
        if before == self.state {
            return false;
        }
        tracing::info!(?state, detail = self.state.detail, "supervision changed");
        let is_new_fault = before.state == RunnerState::Ready || self.problem().is_some();
        if is_new_fault && self.starting_until_ms.is_none() {
            self.alert_if_unsupervised("", effects);
        }
        effects.event(SourceEvent::State(self.state.clone()));
        self.state.detail.as_deref() == Some(FROZEN)
    }

    /// Returns whether AgenticROS is still starting, which lasts until it is supervised and has
    /// listed its robots, when a hook reports a problem, or when the time runs out.
    pub fn update_starting(
        &mut self,
        has_robots: bool,
        now_ms: u64,
        effects: &mut AttachEffects,
    ) -> bool {
        let Some(until_ms) = self.starting_until_ms else { return false };
        let is_ready = self.state.state == RunnerState::Ready && has_robots;
        let has_problem = self.problem().is_some();
        if !is_ready && !has_problem && now_ms < until_ms {
            return true;
        }
        self.starting_until_ms = None;
        let advice = ". The command must start AgenticROS under Node.js 20.6 or later, and pass NODE_OPTIONS on";
        self.alert_if_unsupervised(if has_problem { "" } else { advice }, effects);
        false
    }

    fn alert_if_unsupervised(&self, advice: &str, effects: &mut AttachEffects) {
        let Some(cause) = &self.state.detail else { return };
        tracing::warn!(cause, "AgenticROS is not supervised");
        let consequence = match self.mode {
            AttachMode::Mcp => "Every acting call is refused",
            AttachMode::HookOnly => {
                "Its agent may move robots, and reins can neither see nor stop that"
            }
        };
        effects.alert(format!("NOT SUPERVISED: {cause}. {consequence}{advice}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{protocol::Body, sources::attach::effects::AttachEffect};

    /// The hooks of a command without MCP, under virtual time.
    struct Gateway {
        hooks: Hooks,
        now_ms: u64,
    }

    impl Gateway {
        fn starting() -> Self {
            Self { hooks: Hooks::new(AttachMode::HookOnly, 0), now_ms: 0 }
        }

        fn check_in(&mut self) {
            self.hooks.connect(1, &mut AttachEffects::default());
            self.hooks.get_mut(1).unwrap().has_checked_in = true;
        }

        /// Lets time pass with no answer. Returns whether it is then supervised, and whether there was an alert.
        fn silent_for(&mut self, seconds: u64, is_idle: bool) -> (bool, bool) {
            let mut effects = AttachEffects::default();
            for _ in 0..seconds * 1_000 / PING_EVERY_MS {
                self.now_ms += PING_EVERY_MS;
                self.hooks.ping(self.now_ms, &mut effects);
                self.hooks.update_state(is_idle, &mut effects);
                self.hooks.update_starting(true, self.now_ms, &mut effects);
            }
            let is_alert = |effect: &AttachEffect| {
                matches!(effect, AttachEffect::Event(SourceEvent::Event(Body::Notice(_))))
            };
            (self.hooks.state.state == RunnerState::Ready, effects.0.iter().any(is_alert))
        }
    }

    #[test]
    fn a_gateway_that_is_slow_to_start_reload_or_restart_raises_no_alert() {
        let mut gateway = Gateway::starting();
        for _ in 0..2 {
            assert_eq!(gateway.silent_for(90, true), (false, false));
            gateway.check_in();
            assert_eq!(gateway.silent_for(30, true), (true, false));
            gateway.hooks.disconnect(1, gateway.now_ms);
        }
    }

    #[test]
    fn a_gateway_whose_hook_never_takes_hold_is_not_supervised() {
        assert_eq!(Gateway::starting().silent_for(180, true), (false, true));
    }

    #[test]
    fn a_frozen_gateway_is_not_supervised_and_at_once_if_it_has_work() {
        for (seconds, is_idle) in [(4, false), (61, true)] {
            let mut gateway = Gateway::starting();
            gateway.check_in();
            assert_eq!(gateway.silent_for(seconds, is_idle), (false, true));
            assert_eq!(gateway.silent_for(1, true), (false, false));
        }
    }
}
