//! Sends stop sequences, which cancel goals and zero velocities, and retries those that fail.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Control,
    robot_link::{AdmittedStep, RobotLinkInstruction},
    source::{Instruction, StopRequest, StopScope},
};
use crate::protocol::{Body, Level, Robot, StopSent, StopState, json::shorten_text, limits};

const ANSWER_WITHIN_MS: u64 = 3_000;
const RETRY_AFTER_MS: u64 = 1_000;
/// Beyond this many the oldest sequence is dropped. It has raised its alert by then.
const MAX_SEQUENCES: usize = 20_000;

#[derive(Debug)]
struct PendingSequence {
    stop: StopRequest,
    due_mono_ms: u64,
    /// The source owes an answer. This is false between a failure and its retry.
    awaited: bool,
    /// A failure has been reported, so later failures of this sequence are not.
    failed: bool,
}

#[derive(Debug, Default)]
pub struct Sequences {
    pending: BTreeMap<u64, PendingSequence>,
    last_id: u64,
    /// The robots whose last `stop_sent` event reported a failure.
    shown_failed: BTreeSet<String>,
    /// For each robot whose newest halt the source has not sent yet, that sequence's id.
    unsent_halts: BTreeMap<String, u64>,
}

impl Sequences {
    pub fn deadline_mono_ms(&self) -> Option<u64> {
        self.pending.values().map(|pending| pending.due_mono_ms).min()
    }

    pub fn has_unsent_halt(&self, robot_id: &str) -> bool {
        self.unsent_halts.contains_key(robot_id)
    }

    fn stop_retrying(&mut self, robot_id: &str) {
        self.pending.retain(|_, pending| {
            if pending.failed {
                pending.stop.robots.retain(|id| id != robot_id);
            }
            !pending.stop.robots.is_empty()
        });
    }
}

impl Control {
    /// Ends the retries of older stops on this robot, because they would stop the new work too.
    pub(super) fn work_started(&mut self, robot_id: &str, step: Option<AdmittedStep>) {
        self.sequences.stop_retrying(robot_id);
        self.instruct_link(RobotLinkInstruction::Work { robot_id: robot_id.into(), step });
    }

    /// The robot has confirmed a stop over the robot link, so the source need not retry its own.
    pub(super) fn sequence_confirmed(&mut self, robot_id: &str) {
        self.sequences.stop_retrying(robot_id);
        if self.sequences.shown_failed.contains(robot_id) {
            let detail = Some("reins's own link sent it, and the robot confirmed it".into());
            self.show_stop(StopSent { robot_id: robot_id.into(), ok: true, detail });
        }
    }

    fn has_confirmed(&self, robot_id: &str) -> bool {
        self.robots.get(robot_id).and_then(Robot::stop_state) == Some(StopState::Confirmed)
    }

    fn show_stop(&mut self, sent: StopSent) {
        match sent.ok {
            true => self.sequences.shown_failed.remove(&sent.robot_id),
            false => self.sequences.shown_failed.insert(sent.robot_id.clone()),
        };
        self.emit(Body::StopSent(sent));
    }

    /// A failure is only a warning while the robot link is up, since the link sends the stop too.
    fn show_failure(&mut self, failure: StopSent) {
        let robot_id = failure.robot_id.clone();
        let cause = failure.detail.as_deref().unwrap_or("no cause was given");
        tracing::warn!(?robot_id, ?cause, "the stop sequence failed");
        if self.robots.is_own_link_up(&robot_id) || self.has_confirmed(&robot_id) {
            let message = format!("only reins's own link sent the stop: {cause}");
            return self.notify_of_robot(&robot_id, Level::Warning, message);
        }
        let message =
            format!("the stop sequence for {robot_id} failed, and is being retried: {cause}");
        self.show_stop(failure);
        self.notify_of_robot(&robot_id, Level::Alert, message);
    }

    pub(super) fn send_sequence(&mut self, mut robots: Vec<String>, scope: StopScope) {
        robots.retain(|id| self.robots.has(id) || self.is_halted(id));
        if robots.is_empty() {
            return;
        }
        if self.identity.profile.has_agent && !self.identity.profile.has_stop_sequence {
            self.instruct(Instruction::Stop(StopRequest::new(robots.clone(), scope.clone())));
        }
        if !self.identity.profile.can_stop() {
            for robot_id in robots.into_iter().filter(|_| scope != StopScope::Shutdown) {
                let detail = Some(StopSent::NO_SEQUENCE.into());
                self.emit(Body::StopSent(StopSent { robot_id, ok: false, detail }));
            }
            return;
        }
        let leftovers = match scope {
            StopScope::Halt => self.leftovers.on(&robots),
            _ => BTreeMap::new(),
        };
        let linked = robots.iter().filter(|id| self.robots.is_own_link_up(id)).cloned().collect();
        self.sequences.last_id += 1;
        let stop =
            StopRequest { stop_id: self.sequences.last_id, robots, scope, leftovers, linked };
        tracing::info!(stop.stop_id, ?stop.scope, robots = stop.robots.len(), "stop sequence");
        self.stop_by_link(&stop);
        if !self.identity.profile.has_stop_sequence {
            return;
        }
        let sequences = &mut self.sequences;
        if stop.scope == StopScope::Halt {
            sequences.unsent_halts.extend(stop.robots.iter().map(|id| (id.clone(), stop.stop_id)));
        }
        sequences.pending.retain(|_, PendingSequence { stop: older, failed, .. }| {
            !(*failed && older.scope == stop.scope && older.robots == stop.robots)
        });
        if sequences.pending.len() >= MAX_SEQUENCES {
            sequences.pending.pop_first();
        }
        let due_mono_ms = self.now.mono_ms + ANSWER_WITHIN_MS;
        let pending =
            PendingSequence { stop: stop.clone(), due_mono_ms, awaited: true, failed: false };
        sequences.pending.insert(stop.stop_id, pending);
        self.instruct(Instruction::Stop(stop));
    }

    pub(super) fn sequence_answered(&mut self, stop_id: u64, results: Vec<StopSent>) {
        let Some(mut pending) = self.sequences.pending.remove(&stop_id) else { return };
        let failures = results.iter().filter(|result| !result.ok);
        pending.stop.robots = failures.map(|result| result.robot_id.clone()).collect();
        for mut result in results.into_iter().filter(|result| result.ok || !pending.failed) {
            if result.ok && self.sequences.unsent_halts.get(&result.robot_id) == Some(&stop_id) {
                self.sequences.unsent_halts.remove(&result.robot_id);
            }
            if result.ok && pending.stop.leftovers.contains_key(&result.robot_id) {
                self.forget_leftovers(&result.robot_id);
            }
            result.detail.iter_mut().for_each(|it| _ = shorten_text(it, limits::REASON_BYTES));
            if result.ok { self.show_stop(result) } else { self.show_failure(result) }
        }
        pending.stop.robots.retain(|robot_id| !self.has_confirmed(robot_id));
        if !pending.stop.robots.is_empty() {
            let due_mono_ms = self.now.mono_ms + RETRY_AFTER_MS;
            (pending.due_mono_ms, pending.awaited, pending.failed) = (due_mono_ms, false, true);
            self.sequences.pending.insert(stop_id, pending);
        }
    }

    pub(super) fn retry_sequences(&mut self) {
        let now = self.now.mono_ms;
        let due = self.sequences.pending.values_mut().filter(|pending| pending.due_mono_ms <= now);
        let due = due.map(|pending| {
            pending.due_mono_ms = now + ANSWER_WITHIN_MS;
            (pending.stop.clone(), std::mem::replace(&mut pending.awaited, true))
        });
        for (stop, unanswered) in due.collect::<Vec<_>>() {
            if unanswered {
                let detail = Some(format!("no answer in {} s", ANSWER_WITHIN_MS / 1000));
                let failure = |robot_id| StopSent { robot_id, ok: false, detail: detail.clone() };
                let results = stop.robots.into_iter().map(failure);
                self.sequence_answered(stop.stop_id, results.collect());
            } else {
                self.instruct(Instruction::Stop(stop));
            }
        }
    }
}
