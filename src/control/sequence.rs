//! Stop sequences that have been ordered and have not yet succeeded.

use std::collections::BTreeMap;

use super::{
    Control,
    source::{Order, Scope, Stop},
};
use crate::protocol::{Body, Level, Notice, StopSent, json::shorten_text, limits};

pub const NONE: &str =
    "this runner has no stop sequence: a goal or velocity that a step leaves standing stays";
const ANSWER_WITHIN_MS: u64 = 3_000;
const RETRY_AFTER_MS: u64 = 1_000;
/// Past this the oldest is given up; it has raised its alert by then.
const MOST_PENDING: usize = 20_000;

#[derive(Debug)]
struct Pending {
    stop: Stop,
    due_mono_ms: u64,
    /// False between a failure and its retry.
    awaited: bool,
    /// Its failure has been told, so that further ones need not be.
    failed: bool,
}

#[derive(Debug, Default)]
pub struct Sequences {
    pending: BTreeMap<u64, Pending>,
    last_id: u64,
}

impl Sequences {
    pub fn deadline_mono_ms(&self) -> Option<u64> {
        self.pending.values().map(|pending| pending.due_mono_ms).min()
    }

    /// A retry must not stop work that is newer than the stop.
    pub fn work_started(&mut self, robot_id: &str) {
        self.pending.retain(|_, pending| {
            if pending.failed {
                pending.stop.robots.retain(|id| id != robot_id);
            }
            !pending.stop.robots.is_empty()
        });
    }
}

impl Control {
    pub(super) fn send_sequence(&mut self, mut robots: Vec<String>, scope: Scope) {
        robots.retain(|id| self.robots.has(id) || self.ledger.halts.contains_key(id));
        if robots.is_empty() {
            return;
        }
        if !self.identity.profile.has_stop_sequence {
            for robot_id in robots.into_iter().filter(|_| scope != Scope::Shutdown) {
                self.emit(Body::StopSent(StopSent {
                    robot_id,
                    ok: false,
                    detail: Some(NONE.into()),
                }));
            }
            return;
        }
        let leftovers = match scope {
            Scope::Halt => self.leftovers.on(&robots),
            _ => BTreeMap::new(),
        };
        let sequences = &mut self.sequences;
        sequences.pending.retain(|_, Pending { stop, failed, .. }| {
            !(*failed && stop.scope == scope && stop.robots == robots)
        });
        if sequences.pending.len() >= MOST_PENDING {
            sequences.pending.pop_first();
        }
        sequences.last_id += 1;
        let stop = Stop { stop_id: sequences.last_id, robots, scope, leftovers };
        let due_mono_ms = self.now.mono_ms + ANSWER_WITHIN_MS;
        sequences.pending.insert(
            stop.stop_id,
            Pending { stop: stop.clone(), due_mono_ms, awaited: true, failed: false },
        );
        self.order(Order::Stop(stop));
    }

    pub(super) fn sequence_answered(&mut self, stop_id: u64, results: Vec<StopSent>) {
        let Some(mut pending) = self.sequences.pending.remove(&stop_id) else { return };
        pending.stop.robots = results
            .iter()
            .filter(|result| !result.ok)
            .map(|result| result.robot_id.clone())
            .collect();
        for mut result in results.into_iter().filter(|result| result.ok || !pending.failed) {
            if result.ok && pending.stop.leftovers.contains_key(&result.robot_id) {
                self.forget_leftovers(&result.robot_id);
            }
            result
                .detail
                .iter_mut()
                .for_each(|detail| _ = shorten_text(detail, limits::REASON_BYTES));
            let alert = (!result.ok).then(|| {
                let cause = result.detail.as_deref().unwrap_or("no cause was given");
                let message = format!(
                    "the stop sequence for {} failed, and is being retried: {cause}",
                    result.robot_id
                );
                Notice {
                    robot_id: Some(result.robot_id.clone()),
                    ..Notice::new(Level::Alert, message)
                }
            });
            self.emit(Body::StopSent(result));
            alert.into_iter().for_each(|alert| self.emit(Body::Notice(alert)));
        }
        if !pending.stop.robots.is_empty() {
            let due_mono_ms = self.now.mono_ms + RETRY_AFTER_MS;
            self.sequences
                .pending
                .insert(stop_id, Pending { due_mono_ms, awaited: false, failed: true, ..pending });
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
                let results = stop.robots.into_iter().map(|robot_id| StopSent {
                    robot_id,
                    ok: false,
                    detail: detail.clone(),
                });
                self.sequence_answered(stop.stop_id, results.collect());
            } else {
                self.order(Order::Stop(stop));
            }
        }
    }
}
