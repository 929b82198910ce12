//! Takes what readers find: drops repeats, counts what is unreadable, and sends the rest on.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
};

use super::{
    record::{Fault, Outcome},
    seen::Seen,
};
use crate::{
    clock::Now,
    protocol::{
        Body, Level, Millis, Notice, Objective, ObjectiveUpdated, json::shorten_text, limits,
    },
};

const BATCH_RECORDS: usize = 256;
const BATCH_MS: u64 = 100;
/// Of one file in one poll. A database whose every row is encrypted must not flood the log.
const MAX_COMPLAINTS: u64 = 100;

pub type Batch = Vec<(Millis, Body)>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub unreadable: u64,
    pub encrypted: u64,
}

impl Tally {
    pub fn words(self) -> Option<String> {
        let counts = [(self.unreadable, "unreadable"), (self.encrypted, "encrypted")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let words: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
        (!words.is_empty()).then(|| words.join(", "))
    }
}

/// One pass over one file, from its start.
pub struct Reading {
    id: u64,
    pub label: String,
    pub tally: Tally,
    /// What a record is counted in: `line` or `row`.
    unit: &'static str,
    /// Stands in for a record without a time.
    last_at: Option<Millis>,
    complaints: u64,
    has_caught_up: bool,
}

impl Reading {
    pub fn new(label: &str, unit: &'static str) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1,
            label: label.into(),
            tally: Tally::default(),
            unit,
            last_at: None,
            complaints: 0,
            has_caught_up: false,
        }
    }
}

pub struct Intake {
    pub seen: Seen,
    /// The record of each objective that was last sent on.
    pub objectives: HashMap<String, Objective>,
    batch: Batch,
    batch_mono_ms: u64,
    deliver: Box<dyn FnMut(Batch) + Send>,
}

impl Intake {
    pub fn new(deliver: impl FnMut(Batch) + Send + 'static) -> Self {
        Self {
            seen: Seen::default(),
            objectives: HashMap::new(),
            batch: Vec::new(),
            batch_mono_ms: 0,
            deliver: Box::new(deliver),
        }
    }

    /// `place` is the record's line or row.
    pub fn take(&mut self, reading: &mut Reading, place: u64, outcome: Outcome) {
        let cause = match outcome {
            Ok(None) => return,
            Ok(Some((at, body))) => {
                let at = at.or(reading.last_at).unwrap_or_else(|| Now::read().wall_ms);
                reading.last_at = Some(at);
                let is_forgotten = !reading.has_caught_up && at < self.seen.forgotten_until;
                if !is_forgotten && self.seen.is_new(reading.id, at, &body) {
                    self.send(at, body);
                }
                return;
            }
            Err(Fault::Unreadable(cause)) => {
                reading.tally.unreadable += 1;
                cause
            }
            Err(Fault::Encrypted) => {
                reading.tally.encrypted += 1;
                "encrypted payload; follow the device's own motebit.db instead".into()
            }
        };
        reading.complaints += 1;
        if reading.complaints <= MAX_COMPLAINTS {
            self.complain(
                reading,
                format!("{} {place} of {}: {cause}", reading.unit, reading.label),
            );
        }
    }

    /// The reading has reached the end of what is there.
    pub fn caught_up(&mut self, reading: &mut Reading) {
        let untold = std::mem::take(&mut reading.complaints).saturating_sub(MAX_COMPLAINTS);
        if untold > 0 {
            let Reading { unit, label, .. } = &reading;
            self.complain(reading, format!("{untold} more {unit}s of {label} were left out"));
        }
        reading.has_caught_up = true;
    }

    /// Once, however often the file is read.
    pub fn complain(&mut self, reading: &Reading, mut message: String) {
        shorten_text(&mut message, limits::REASON_BYTES);
        let body = Body::Notice(Notice::new(Level::Warning, message));
        if self.seen.is_new(reading.id, Millis::MIN, &body) {
            self.send(Now::read().wall_ms, body);
        }
    }

    pub fn tell(&mut self, level: Level, message: String) {
        self.send(Now::read().wall_ms, Body::Notice(Notice::new(level, message)));
    }

    pub fn objective(&mut self, objective: Objective) {
        self.objectives.insert(objective.id.clone(), objective.clone());
        let at = Some(objective.updated_at).filter(|at| *at > 0);
        // Namzu has no field that marks a round in flight.
        let updated = ObjectiveUpdated {
            objective,
            rounds_in_flight: None,
            agent_budget: false,
            replaced_by: None,
        };
        self.send(at.unwrap_or_else(|| Now::read().wall_ms), Body::ObjectiveUpdated(updated));
    }

    fn send(&mut self, at: Millis, body: Body) {
        let now = Now::read().mono_ms;
        if self.batch.is_empty() {
            self.batch_mono_ms = now;
        }
        self.batch.push((at, body));
        if self.batch.len() >= BATCH_RECORDS || now >= self.batch_mono_ms + BATCH_MS {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            (self.deliver)(std::mem::take(&mut self.batch));
        }
    }
}
