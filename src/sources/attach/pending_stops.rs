//! Collects the answers to a stop sequence, which come from hooks and from tool calls.

use hashlink::LruCache;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::{
    control::source::{SourceEvent, StopRequest, StopScope},
    protocol::StopSent,
};

/// The most unanswered stops, and the most unanswered internal calls, that are remembered.
pub const MAX_REQUESTS: usize = 30_000;

struct PendingStop {
    stop: StopRequest,
    silent_hooks: Vec<u64>,
    missing_answers: usize,
    results: IndexMap<String, Vec<StopSent>>,
}

/// The key is the number of the request, which differs for each retry of a stop.
pub struct PendingStops(LruCache<u64, PendingStop>);

impl PendingStops {
    pub fn new() -> Self {
        Self(LruCache::new(MAX_REQUESTS))
    }

    /// With no hook connected, the caller must answer in a hook's place with [`Self::answer`] or
    /// [`Self::fail`].
    pub fn begin(&mut self, request: u64, stop: StopRequest, hooks: Vec<u64>, calls: usize) {
        let results = stop.robots.iter().map(|robot_id| (robot_id.clone(), Vec::new())).collect();
        let missing_answers = hooks.len().max(1) + calls;
        self.0.insert(request, PendingStop { stop, silent_hooks: hooks, missing_answers, results });
    }

    pub fn awaiting(&self, hook_id: u64) -> Vec<u64> {
        let awaiting = self.0.iter().filter(|(_, it)| it.silent_hooks.contains(&hook_id));
        awaiting.map(|(request, _)| *request).sorted().collect()
    }

    /// Answers for a hook that cannot. A shutdown has failed only for the robots in `moving`.
    pub fn fail(&mut self, request: u64, moving: &[String], cause: &str) -> Option<SourceEvent> {
        let stop = &self.0.peek(&request)?.stop;
        let needs_it = |id: &&String| stop.scope != StopScope::Shutdown || moving.contains(id);
        let failure = |robot_id| StopSent { robot_id, ok: false, detail: Some(cause.into()) };
        let failures = stop.robots.iter().filter(needs_it).cloned().map(failure).collect();
        self.answer(request, None, failures)
    }

    /// The last answer returns the report of the whole stop, with one result for each robot.
    pub fn answer(
        &mut self,
        request: u64,
        hook_id: Option<u64>,
        results: Vec<StopSent>,
    ) -> Option<SourceEvent> {
        let mut pending = self.0.remove(&request)?;
        for result in results {
            pending.results.entry(result.robot_id.clone()).or_default().push(result);
        }
        pending.silent_hooks.retain(|id| Some(*id) != hook_id);
        pending.missing_answers -= 1;
        if pending.missing_answers > 0 {
            self.0.insert(request, pending);
            return None;
        }
        let StopRequest { stop_id, scope, linked, .. } = pending.stop;
        let results = pending.results.into_iter().map(|(robot_id, parts)| {
            let details = parts.iter().filter_map(|it| it.detail.as_deref()).unique().join("; ");
            let detail = match details.is_empty() {
                true if scope == StopScope::Halt && linked.contains(&robot_id) => {
                    "by reins's own link".into()
                }
                true => "nothing to cancel or zero".into(),
                false => details,
            };
            StopSent { robot_id, ok: parts.iter().all(|part| part.ok), detail: Some(detail) }
        });
        Some(SourceEvent::Stopped { stop_id, results: results.collect() })
    }
}
