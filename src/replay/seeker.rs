//! Brings a fleet to a playhead, by telling it what a link would have.

use std::{collections::BTreeMap, ops::Range};

use super::{EventStore, Playhead, track::Track};
use crate::{
    clock::Now,
    fleet::Fleet,
    link::{Heartbeat, Outage, RunnerName, Update},
    protocol::{Cursor, Event, Millis, rpc::Subscribed},
};

/// How many of the newest events a seek folds, shared among the runners. A page is as long.
const WINDOW_EVENTS: usize = 3_000;
const MIN_WINDOW: usize = 20;

/// What a tape does not know of a runner that is live. A file's runners have the default.
#[derive(Default)]
pub struct LiveRunner {
    pub session: Subscribed,
    /// Nothing is known of it after this time on the tape's clock.
    pub known_until: Option<Millis>,
    pub outage: Option<Outage>,
    /// It has history that the tape has not, from before this time on its own clock.
    pub known_from: Option<Millis>,
}

/// How much of each track the fleet holds.
#[derive(Default)]
pub struct Seeker {
    /// The `seq`s from the oldest that was folded without gaps, to just past the newest.
    folded: BTreeMap<RunnerName, Range<u64>>,
    shown: Option<Playhead>,
    splices: u64,
}

fn window(event_store: &EventStore) -> usize {
    (WINDOW_EVENTS / event_store.tracks.len().max(1)).max(MIN_WINDOW)
}

fn events(track: &Track, places: impl IntoIterator<Item = usize>) -> Vec<Event> {
    places.into_iter().map(|place| track.entries[place].event()).collect()
}

/// The fleet's monotonic clock is the tape's.
fn clock(time: Millis) -> Now {
    Now { wall_ms: time, mono_ms: time.max(0) as u64 }
}

impl Seeker {
    /// Makes `fleet` that of the playhead, and returns the time to read it with and whether it
    /// was made afresh. A short way forward folds only what lies between.
    pub fn seek(
        &mut self,
        event_store: &EventStore,
        playhead: &Playhead,
        fleet: &mut Fleet,
        live_runner: impl Fn(&str) -> LiveRunner,
    ) -> (Now, bool) {
        let is_near = self.shown.as_ref().is_some_and(|shown| {
            shown <= playhead
                && self.splices == event_store.splices
                && !fleet
                    .runners()
                    .any(|r| r.outage.is_some() && live_runner(&r.name).outage.is_none())
                && event_store.count_until(playhead) - event_store.count_until(shown)
                    <= WINDOW_EVENTS
        });
        if !is_near {
            (*fleet, self.folded) = Default::default();
        }
        (self.shown, self.splices) = (Some(playhead.clone()), event_store.splices);
        let mut now = clock(playhead.time);
        let mut newest = None;
        for (name, track) in &event_store.tracks {
            let cut = track.cut(name, playhead);
            let Some(last) = cut.checked_sub(1).map(|last| &track.entries[last]) else { continue };
            let live_runner = live_runner(name);
            let heard = clock(playhead.time.min(live_runner.known_until.unwrap_or(Millis::MAX)));
            let mut tell = |update| fleet.apply(name, update, heard);
            let clock_offset_ms = if last.at > 0 { last.at - last.time } else { 0 };
            newest = newest.max(Some((last.time, clock_offset_ms)));
            match self.folded.get_mut(name) {
                Some(folded) if folded.end > last.seq => {}
                Some(folded) => {
                    tell(Update::Live(events(track, track.count_before(folded.end)..cut)));
                    folded.end = last.seq + 1;
                }
                None => {
                    let start = cut.saturating_sub(window(event_store)).max(track.whole_start());
                    let start = start.min(cut - 1);
                    let places = track.standing(start..cut).into_iter().chain(start..cut);
                    let now = heard.wall_ms + clock_offset_ms;
                    tell(Update::Connected(Subscribed { now, ..live_runner.session.clone() }));
                    let cursor = Cursor { stream: String::new(), seq: last.seq };
                    tell(Update::Synced { reset: true, events: events(track, places), cursor });
                    tell(page(track, start..start + 1, &live_runner));
                    self.folded.insert(name.clone(), track.entries[start].seq..last.seq + 1);
                }
            }
            let heard_mono_ms = heard.mono_ms;
            tell(Update::Heartbeat(Heartbeat {
                heard_mono_ms,
                clock_offset_ms,
                ..Heartbeat::default()
            }));
            let is_down = fleet.runner(name).is_some_and(|runner| runner.outage.is_some());
            if let Some(outage) =
                live_runner.outage.filter(|_| heard.wall_ms < playhead.time && !is_down)
            {
                fleet.apply(name, Update::Down(outage), heard);
            }
        }
        // A file's times are shown as its runner wrote them, also after that clock was set.
        now.wall_ms += newest.filter(|_| event_store.is_file).map_or(0, |(_, offset_ms)| offset_ms);
        (now, !is_near)
    }

    /// Folds one more page of a runner's past. False if the tape has no more.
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
        let start = end.saturating_sub(window(event_store)).max(track.whole_start());
        if start >= end {
            return false;
        }
        folded.start = track.entries[start].seq;
        let beginnings = events(track, track.beginnings(start..end));
        fleet.apply(runner, Update::Found { events: beginnings, more: false }, clock(shown.time));
        fleet.apply(runner, page(track, start..end, live_runner), clock(shown.time));
        true
    }
}

/// Its oldest event tells the fold how far back the work is known, so it has none from before that.
fn page(track: &Track, places: Range<usize>, live_runner: &LiveRunner) -> Update {
    let more = places.start > 0 || track.whole_from > 0 || live_runner.known_from.is_some();
    let mut events = events(track, places);
    if let Some(known_from) = live_runner.known_from {
        events.retain(|event| event.at >= known_from);
    }
    Update::Past { events, more }
}
