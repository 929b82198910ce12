//! Rebuilds a fleet as it was at a playhead, by giving it the updates that a link would have.

use std::{collections::BTreeMap, ops::Range};

use super::{EventStore, Playhead, track::Track};
use crate::{
    clock::Now,
    fleet::Fleet,
    link::{Heartbeat, Outage, RunnerName, Update},
    protocol::{Cursor, Event, Millis, rpc::Subscribed},
};

/// How many of the newest events a seek folds, shared among the runners. It is also a page's size.
const WINDOW_EVENTS: usize = 3_000;
const MIN_WINDOW: usize = 20;

/// What a seek needs to know of a connected runner, beyond its events. Files use the default.
#[derive(Default)]
pub struct LiveRunner {
    pub session: Subscribed,
    /// Nothing is known of the runner after this time on the store's clock.
    pub known_until: Option<Millis>,
    pub outage: Option<Outage>,
    /// The runner has history that was not loaded, from before this time on its own clock.
    pub known_from: Option<Millis>,
}

/// Remembers which stored events have been folded into the fleet, so that a short seek is cheap.
#[derive(Default)]
pub struct Seeker {
    /// For each runner, the range of `seq` that has been folded without gaps.
    folded: BTreeMap<RunnerName, Range<u64>>,
    shown: Option<Playhead>,
    edits: u64,
}

fn window(event_store: &EventStore) -> usize {
    (WINDOW_EVENTS / event_store.tracks.len().max(1)).max(MIN_WINDOW)
}

fn events(track: &Track, positions: impl IntoIterator<Item = usize>) -> Vec<Event> {
    positions.into_iter().map(|position| track.entries[position].event()).collect()
}

/// During time travel, the store's time serves as both the wall clock and the monotonic clock.
fn clock(time: Millis) -> Now {
    Now { wall_ms: time, mono_ms: time.max(0) as u64 }
}

impl Seeker {
    /// Brings `fleet` to the playhead. Returns the time to view it at, and whether it was rebuilt.
    /// A short seek forward folds only the events in between.
    pub fn seek(
        &mut self,
        event_store: &EventStore,
        playhead: &Playhead,
        fleet: &mut Fleet,
        live_runner: impl Fn(&str) -> LiveRunner,
    ) -> (Now, bool) {
        let is_near = self.shown.as_ref().is_some_and(|shown| {
            shown <= playhead
                && self.edits == event_store.edits
                && !fleet
                    .runners()
                    .any(|r| r.outage.is_some() && live_runner(&r.name).outage.is_none())
                && event_store.count_until(playhead) - event_store.count_until(shown)
                    <= WINDOW_EVENTS
        });
        if !is_near {
            (*fleet, self.folded) = Default::default();
        }
        (self.shown, self.edits) = (Some(playhead.clone()), event_store.edits);
        let mut now = clock(playhead.time);
        let mut newest = None;
        for (name, track) in &event_store.tracks {
            let count = track.count_until(name, playhead);
            let Some(last) = count.checked_sub(1).map(|last| &track.entries[last]) else {
                continue;
            };
            let live_runner = live_runner(name);
            let known_at = clock(playhead.time.min(live_runner.known_until.unwrap_or(Millis::MAX)));
            let mut apply = |update| fleet.apply(name, update, known_at);
            let clock_offset_ms = if last.at > 0 { last.at - last.time } else { 0 };
            newest = newest.max(Some((last.time, clock_offset_ms)));
            match self.folded.get_mut(name) {
                Some(folded) if folded.end > last.seq => {}
                Some(folded) => {
                    apply(Update::Live(events(track, track.count_before(folded.end)..count)));
                    folded.end = last.seq + 1;
                }
                None => {
                    let start =
                        count.saturating_sub(window(event_store)).max(track.complete_start());
                    let start = start.min(count - 1);
                    let positions =
                        track.still_relevant(start..count).into_iter().chain(start..count);
                    let now = known_at.wall_ms + clock_offset_ms;
                    apply(Update::Connected(Subscribed { now, ..live_runner.session.clone() }));
                    let cursor = Cursor { stream: String::new(), seq: last.seq };
                    apply(Update::Synced { reset: true, events: events(track, positions), cursor });
                    apply(page(track, start..start + 1, &live_runner));
                    self.folded.insert(name.clone(), track.entries[start].seq..last.seq + 1);
                }
            }
            let heard_mono_ms = known_at.mono_ms;
            apply(Update::Heartbeat(Heartbeat {
                heard_mono_ms,
                clock_offset_ms,
                ..Heartbeat::default()
            }));
            let is_down = fleet.runner(name).is_some_and(|runner| runner.outage.is_some());
            if let Some(outage) =
                live_runner.outage.filter(|_| known_at.wall_ms < playhead.time && !is_down)
            {
                fleet.apply(name, Update::Down(outage), known_at);
            }
        }
        // A file's times are shown as its runner wrote them, also after that clock was set.
        now.wall_ms += newest.filter(|_| event_store.is_file).map_or(0, |(_, offset_ms)| offset_ms);
        (now, !is_near)
    }

    /// Folds one more page of a runner's history. Returns false if the store has no more.
    pub fn load_past(
        &mut self,
        event_store: &EventStore,
        runner: &RunnerName,
        fleet: &mut Fleet,
        live_runner: &LiveRunner,
    ) -> bool {
        let (Some(track), Some(folded), Some(shown)) =
            (event_store.tracks.get(runner), self.folded.get_mut(runner), &self.shown)
        else {
            return false;
        };
        let end = track.count_before(folded.start);
        let start = end.saturating_sub(window(event_store)).max(track.complete_start());
        if start >= end {
            return false;
        }
        folded.start = track.entries[start].seq;
        let earlier_parts = events(track, track.earlier_parts(start..end));
        fleet.apply(
            runner,
            Update::Found { events: earlier_parts, more: false },
            clock(shown.time),
        );
        fleet.apply(runner, page(track, start..end, live_runner), clock(shown.time));
        true
    }
}

/// Makes a page of history. The fleet takes a page's oldest event as the time back to which it
/// knows all work, so events from before `known_from` are left out.
fn page(track: &Track, positions: Range<usize>, live_runner: &LiveRunner) -> Update {
    let more = positions.start > 0 || track.complete_from > 0 || live_runner.known_from.is_some();
    let mut events = events(track, positions);
    if let Some(known_from) = live_runner.known_from {
        events.retain(|event| event.at >= known_from);
    }
    Update::Past { events, more }
}
