//! The events of one mission, plan or agent turn, as far as the present keeps them. No I/O.

use std::{collections::VecDeque, mem::Discriminant};

use crate::protocol::{Body, Event, Json};

/// A step can be retried without end, and each can give half a megabyte. Past this much bulk the
/// oldest events are kept only abridged, and past this much of those they go.
const MAX_BYTES: usize = 8 << 20;
/// What an agent says is not abridged, so it is left out of an outline if it is longer than this.
const MAX_OUTLINE_TALK_BYTES: usize = 2 << 10;

#[derive(Debug)]
struct Kept {
    seq: u64,
    kind: Discriminant<Body>,
    is_long_talk: bool,
    /// Abridged, if it is large.
    short: Json,
    /// `None` once its bulk has gone. The journal still has it.
    whole: Option<Json>,
}

impl Kept {
    fn bulk_bytes(&self) -> usize {
        self.whole
            .as_ref()
            .map_or(0, |whole| whole.text().len().saturating_sub(self.short.text().len()))
    }
}

#[derive(Debug, Default)]
pub struct ItemEvents {
    events: VecDeque<Kept>,
    /// The `seq` of the newest event of each type.
    newest: Vec<(Discriminant<Body>, u64)>,
    short_bytes: usize,
    bulk_bytes: usize,
}

impl ItemEvents {
    pub fn push(&mut self, event: &Event, abridged: Option<Json>) {
        let (seq, kind) = (event.seq, std::mem::discriminant(&event.body));
        let is_talk = matches!(event.body, Body::Agent(_));
        let kept = Kept {
            seq,
            kind,
            is_long_talk: is_talk && event.json.text().len() > MAX_OUTLINE_TALK_BYTES,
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

    /// The first event and the newest of each type, which together say how the work stands.
    fn is_telling(&self, kept: &Kept) -> bool {
        self.events.front().is_some_and(|first| first.seq == kept.seq)
            || self.newest.contains(&(kept.kind, kept.seq))
    }

    fn oldest_spare(&self, is_wanted: impl Fn(&Kept) -> bool) -> Option<usize> {
        self.events.iter().position(|kept| is_wanted(kept) && !self.is_telling(kept))
    }

    fn trim(&mut self) {
        while self.bulk_bytes > MAX_BYTES
            && let Some(place) = self.oldest_spare(|kept| kept.bulk_bytes() > 0)
        {
            self.bulk_bytes -= self.events[place].bulk_bytes();
            self.events[place].whole = None;
        }
        while self.short_bytes > MAX_BYTES
            && let Some(dropped) =
                self.oldest_spare(|_| true).and_then(|place| self.events.remove(place))
        {
            self.short_bytes -= dropped.short.text().len();
            self.bulk_bytes -= dropped.bulk_bytes();
        }
    }

    pub fn whole(&self) -> impl Iterator<Item = (u64, &Json)> {
        self.events.iter().filter_map(|kept| Some((kept.seq, kept.whole.as_ref()?)))
    }

    /// Each with whether an outline of the work needs it.
    pub fn abridged(&self) -> impl Iterator<Item = (bool, (u64, &Json))> {
        self.events
            .iter()
            .map(|kept| (self.is_telling(kept) && !kept.is_long_talk, (kept.seq, &kept.short)))
    }
}
