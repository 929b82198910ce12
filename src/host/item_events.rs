//! The events that the snapshot keeps for one mission, plan or agent turn. No I/O.

use std::{collections::VecDeque, mem::Discriminant};

use crate::protocol::{Body, Event, Json};

/// Bounds an item, as a step can be retried without end. When abridging would save more than this,
/// the oldest events are abridged. When even the abridged events exceed it, the oldest are dropped.
const MAX_BYTES: usize = 8 << 20;
/// Agent events cannot be abridged, so one that is longer than this is left out of an outline.
const MAX_OUTLINE_AGENT_BYTES: usize = 2 << 10;

#[derive(Debug)]
struct KeptEvent {
    seq: u64,
    kind: Discriminant<Body>,
    is_long_agent_event: bool,
    /// The abridged event, or the whole event if it is small.
    short: Json,
    /// `None` once the whole event has been dropped to save memory. The journal still has it.
    whole: Option<Json>,
}

impl KeptEvent {
    fn bulk_bytes(&self) -> usize {
        let whole_bytes = self.whole.as_ref().map_or(0, |whole| whole.text().len());
        whole_bytes.saturating_sub(self.short.text().len())
    }
}

#[derive(Debug, Default)]
pub struct ItemEvents {
    events: VecDeque<KeptEvent>,
    /// The `seq` of the newest event of each type.
    newest: Vec<(Discriminant<Body>, u64)>,
    short_bytes: usize,
    bulk_bytes: usize,
}

impl ItemEvents {
    pub fn push(&mut self, event: &Event, abridged: Option<Json>) {
        let (seq, kind) = (event.seq, std::mem::discriminant(&event.body));
        let is_agent_event = matches!(event.body, Body::Agent(_));
        let kept = KeptEvent {
            seq,
            kind,
            is_long_agent_event: is_agent_event
                && event.json.text().len() > MAX_OUTLINE_AGENT_BYTES,
            short: abridged.unwrap_or_else(|| event.json.clone()),
            whole: Some(event.json.clone()),
        };
        self.short_bytes += kept.short.text().len();
        self.bulk_bytes += kept.bulk_bytes();
        self.events.push_back(kept);
        self.newest.retain(|(other, _)| *other != kind);
        self.newest.push((kind, seq));
        self.trim();
    }

    /// True for the first event and the newest of each type, which together give the item's state.
    fn is_essential(&self, kept: &KeptEvent) -> bool {
        self.events.front().is_some_and(|first| first.seq == kept.seq)
            || self.newest.contains(&(kept.kind, kept.seq))
    }

    fn oldest_droppable(&self, is_wanted: impl Fn(&KeptEvent) -> bool) -> Option<usize> {
        self.events.iter().position(|kept| is_wanted(kept) && !self.is_essential(kept))
    }

    fn trim(&mut self) {
        while self.bulk_bytes > MAX_BYTES
            && let Some(place) = self.oldest_droppable(|kept| kept.bulk_bytes() > 0)
        {
            self.bulk_bytes -= self.events[place].bulk_bytes();
            self.events[place].whole = None;
        }
        while self.short_bytes > MAX_BYTES
            && let Some(dropped) =
                self.oldest_droppable(|_| true).and_then(|place| self.events.remove(place))
        {
            self.short_bytes -= dropped.short.text().len();
            self.bulk_bytes -= dropped.bulk_bytes();
        }
    }

    pub fn whole(&self) -> impl Iterator<Item = (u64, &Json)> {
        self.events.iter().filter_map(|kept| Some((kept.seq, kept.whole.as_ref()?)))
    }

    pub fn outline(&self) -> impl Iterator<Item = (u64, &Json)> {
        self.abridged().filter_map(|(is_essential, event)| is_essential.then_some(event))
    }

    /// The abridged events, each with a flag that is true if it belongs in an outline.
    pub fn abridged(&self) -> impl Iterator<Item = (bool, (u64, &Json))> {
        self.events.iter().map(|kept| {
            (self.is_essential(kept) && !kept.is_long_agent_event, (kept.seq, &kept.short))
        })
    }
}
