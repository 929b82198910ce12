//! Tracks a mission's bulk: its large inputs and outputs, which a client fetches only when needed.

use super::{MissionRun, StepView};
use crate::{draft::template, protocol::Mission};

/// A step keeps this many of its newest attempts when memory is short.
const KEPT_ATTEMPTS: usize = 100;
/// The bytes credited for dropping an attempt. It is low, so that memory use is never undercounted.
const ATTEMPT_BYTES: usize = 200;

impl MissionRun {
    /// Lists the `seq` of each of the mission's events that is stored without its bulk.
    pub fn unloaded(&self) -> &[u64] {
        &self.abridged
    }

    fn is_unloaded(&self, seq: u64) -> bool {
        self.abridged.binary_search(&seq).is_ok()
    }

    /// Returns the `seq` of `mission_started`, if that event is stored without its large inputs.
    pub fn unloaded_definition(&self) -> Option<u64> {
        self.started.as_ref().map(|started| started.seq).filter(|seq| self.is_unloaded(*seq))
    }

    /// Returns the definition only if nothing is left out. Use this to rerun or print a mission.
    pub fn full_definition(&self) -> Option<&Mission> {
        self.definition().filter(|_| self.unloaded_definition().is_none())
    }

    /// Lists the `seq` of each result that must be fetched before the templates of `rerun` can resolve.
    pub fn unloaded_for(&self, rerun: &Mission) -> Vec<u64> {
        if self.abridged.is_empty() {
            return Vec::new();
        }
        let named = template::references(&rerun.json().value());
        let endings = self.steps.iter().filter_map(|step| step.ending.as_ref());
        let needed = endings.filter(|ending| named.iter().any(|it| it.step == ending.result.id));
        needed.map(|ending| ending.seq).filter(|seq| self.is_unloaded(*seq)).collect()
    }

    /// Drops the steps' bulk, oldest first, until `wanted` bytes are free. Returns the bytes freed.
    pub(super) fn unload(&mut self, wanted: usize) -> usize {
        let mut freed = 0;
        for step in &mut self.steps {
            let old = step.attempts.len().saturating_sub(KEPT_ATTEMPTS);
            freed += step.attempts.drain(..old).count() * ATTEMPT_BYTES;
            let dispatches =
                step.attempts.iter_mut().filter_map(|attempt| attempt.dispatch.as_mut());
            let inputs = dispatches.map(|dispatch| (dispatch.seq, dispatch.value.inputs.abridge()));
            let result =
                step.ending.as_mut().map(|ending| (ending.seq, ending.value.result.abridge()));
            for (seq, bytes) in inputs.chain(result).filter(|(_, bytes)| *bytes > 0) {
                self.abridged.push(seq);
                freed += bytes;
            }
            if freed >= wanted {
                break;
            }
        }
        self.abridged.sort_unstable();
        self.abridged.dedup();
        freed = freed.min(self.bytes);
        self.bytes -= freed;
        freed
    }
}

impl StepView<'_> {
    /// Lists the `seq` of each event that must be fetched to show this step in full.
    pub fn unloaded(&self) -> Vec<u64> {
        let last = self.record.and_then(|step| step.attempts.last());
        let tried = last.into_iter().flat_map(|it| {
            it.dispatch
                .as_ref()
                .map(|it| it.seq)
                .into_iter()
                .chain(it.failure.as_ref().map(|it| it.seq))
        });
        let ended = self.record.and_then(|step| Some(step.ending.as_ref()?.seq));
        tried.chain(ended).filter(|seq| self.mission.is_unloaded(*seq)).collect()
    }

    pub(super) fn lacks_result(&self) -> bool {
        let ending = self.record.and_then(|step| step.ending.as_ref());
        ending.is_some_and(|ending| self.mission.is_unloaded(ending.seq))
    }
}
