//! Filters the records that readers find: drops duplicates, counts bad ones, and batches the rest.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
};

use super::{
    record::{Doubt, Parsed, ParsedRecord, RecordError},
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
/// Limits the warnings for one file in one poll, so an encrypted database cannot flood the log.
const MAX_WARNINGS: u64 = 100;

pub type RecordBatch = Vec<(Millis, Body)>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SkipCounts {
    pub unreadable: u64,
    pub encrypted: u64,
    /// The records that are shown without a part of them, such as their time.
    pub partly_read: u64,
}

impl SkipCounts {
    pub fn words(self) -> Option<String> {
        let counts = [
            (self.unreadable, "unreadable"),
            (self.encrypted, "encrypted"),
            (self.partly_read, "partly read"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let words: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
        (!words.is_empty()).then(|| words.join(", "))
    }
}

/// One pass over one file, from its start.
pub struct ReadPass {
    id: u64,
    pub label: String,
    pub skipped: SkipCounts,
    /// The word for a record's position in warnings: `line` or `row`.
    unit: &'static str,
    /// The time of the previous record, which is used for a record that has no time.
    last_at: Option<Millis>,
    warnings: u64,
    has_assumed: bool,
    has_caught_up: bool,
}

impl ReadPass {
    pub fn new(label: &str, unit: &'static str) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1,
            label: label.into(),
            skipped: SkipCounts::default(),
            unit,
            last_at: None,
            warnings: 0,
            has_assumed: false,
            has_caught_up: false,
        }
    }
}

pub struct Intake {
    pub seen: Seen,
    /// Each file is read only once, so only records with an id can be repeats.
    pub is_single_pass: bool,
    /// The latest state of each objective that has been sent to the host.
    pub objectives: HashMap<String, Objective>,
    batch: RecordBatch,
    batch_mono_ms: u64,
    deliver: Box<dyn FnMut(RecordBatch) + Send>,
}

impl Intake {
    pub fn new(deliver: impl FnMut(RecordBatch) + Send + 'static) -> Self {
        let (seen, objectives, batch) = Default::default();
        Self {
            seen,
            is_single_pass: false,
            objectives,
            batch,
            batch_mono_ms: 0,
            deliver: Box::new(deliver),
        }
    }

    /// Takes one parsed record. `place` is its line or row number.
    pub fn take(&mut self, pass: &mut ReadPass, place: u64, outcome: Parsed) {
        let ParsedRecord { at, bodies, doubts } = match outcome {
            Ok(record) => record,
            Err(RecordError::Unreadable(cause)) => {
                pass.skipped.unreadable += 1;
                return self.warn_of(pass, place, &cause);
            }
            Err(RecordError::Encrypted) => {
                pass.skipped.encrypted += 1;
                let cause = "encrypted payload; follow the device's own motebit.db instead";
                return self.warn_of(pass, place, cause);
            }
        };
        let is_partial = doubts.iter().any(|doubt| matches!(doubt, Doubt::Lost(_)));
        pass.skipped.partly_read += u64::from(is_partial);
        for doubt in doubts {
            match doubt {
                Doubt::Lost(cause) => self.warn_of(pass, place, &cause),
                Doubt::Assumed(_) if pass.has_assumed => {}
                Doubt::Assumed(what) => {
                    pass.has_assumed = true;
                    self.warn_once(
                        pass,
                        format!("{} {place} of {}: {what}", pass.unit, pass.label),
                    );
                }
            }
        }
        for body in bodies {
            let at = at.or(pass.last_at).unwrap_or_else(|| Now::read().wall_ms);
            pass.last_at = Some(at);
            let is_new = match self.is_single_pass {
                true => body.plan().is_none() || self.seen.is_new(pass.id, at, &body),
                false if !pass.has_caught_up && at < self.seen.forgotten_until => false,
                false => self.seen.is_new(pass.id, at, &body),
            };
            if is_new {
                self.send(at, body);
            }
        }
    }

    fn warn_of(&mut self, pass: &mut ReadPass, place: u64, cause: &str) {
        pass.warnings += 1;
        tracing::debug!(file = pass.label, place, "record not read in full");
        if pass.warnings <= MAX_WARNINGS {
            let message = format!("{} {place} of {}: {cause}", pass.unit, pass.label);
            self.warn_once(pass, message);
        }
    }

    /// Notes that the pass has reached the current end of its file.
    pub fn caught_up(&mut self, pass: &mut ReadPass) {
        let unreported = std::mem::take(&mut pass.warnings).saturating_sub(MAX_WARNINGS);
        if unreported > 0 {
            let ReadPass { unit, label, .. } = &pass;
            self.warn_once(
                pass,
                format!("{unreported} more {unit}s of {label} could not be read in full"),
            );
        }
        pass.has_caught_up = true;
    }

    /// Sends a warning, but only once, however often the file is read again.
    pub fn warn_once(&mut self, pass: &ReadPass, mut message: String) {
        shorten_text(&mut message, limits::REASON_BYTES);
        let body = Body::Notice(Notice::new(Level::Warning, message));
        if self.seen.is_new(pass.id, Millis::MIN, &body) {
            self.send(Now::read().wall_ms, body);
        }
    }

    pub fn notify(&mut self, level: Level, message: String) {
        match level {
            Level::Info => tracing::info!(notice = message),
            _ => tracing::warn!(notice = message),
        }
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
