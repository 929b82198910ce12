//! Loads history, search results and the rest of a snapshot, one small page at a time.

use std::collections::VecDeque;

use serde_json::Value;

use super::{Update, paging::PageSize};
use crate::protocol::{
    Event,
    rpc::{HistoryPage, HistoryQuery},
};

const MAX_SEARCHES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum PageKind {
    Rest,
    Search,
    Past,
    /// A page that was requested before the subscription was reset. Its answer is discarded.
    Discarded,
}

#[derive(Debug, Default)]
pub struct HistoryLoader {
    cursor: Option<Value>,
    complete: bool,
    pages_wanted: usize,
    searches: VecDeque<HistoryQuery>,
    in_flight: Option<PageKind>,
    page_size: PageSize,
    /// The runner sent only an outline of its snapshot, and some of the rest is still to be loaded.
    pub lacks_rest: bool,
}

impl HistoryLoader {
    pub fn want(&mut self, pages: usize) {
        self.pages_wanted = self.pages_wanted.max(pages);
    }

    pub fn search(&mut self, query: HistoryQuery) {
        if self.searches.len() < MAX_SEARCHES {
            self.searches.push_back(query);
        }
    }

    pub fn restart(&mut self) {
        (self.cursor, self.complete) = (None, false);
        if matches!(self.in_flight, Some(PageKind::Past | PageKind::Rest)) {
            self.in_flight = Some(PageKind::Discarded);
        }
    }

    pub fn link_dropped(&mut self) {
        self.in_flight = None;
    }

    /// Returns the next request's method and query, or `None` if one is in flight or none is due.
    pub fn next_query(&mut self, abridge: bool) -> Option<(&'static str, HistoryQuery)> {
        if self.in_flight.is_some() {
            return None;
        }
        let older = || HistoryQuery { cursor: self.cursor.clone(), abridge, ..Default::default() };
        let (kind, query) = match self.searches.front() {
            Some(search) => (PageKind::Search, search.clone()),
            None if self.lacks_rest => (PageKind::Rest, HistoryQuery::default()),
            None if self.complete || self.pages_wanted == 0 => return None,
            None => (PageKind::Past, older()),
        };
        self.in_flight = Some(kind);
        let method = if kind == PageKind::Rest { "present" } else { "history" };
        Some((method, HistoryQuery { max_bytes: Some(self.page_size.bytes()), ..query }))
    }

    pub fn receive(&mut self, page: HistoryPage, took_ms: u64) -> Option<Update> {
        self.page_size.adapt(took_ms);
        let events = page.events.into_iter().map(Event::decode).collect();
        let more = page.next.is_some();
        match self.in_flight.take()? {
            PageKind::Discarded => None,
            PageKind::Rest => {
                self.lacks_rest = more;
                Some(Update::Rest { events, more })
            }
            PageKind::Past => {
                self.pages_wanted = self.pages_wanted.saturating_sub(1);
                (self.cursor, self.complete) = (page.next, !more);
                Some(Update::Past { events, more })
            }
            PageKind::Search => {
                let search = self.searches.pop_front()?;
                if more {
                    self.searches.push_front(HistoryQuery { cursor: page.next, ..search });
                }
                Some(Update::Found { events, more })
            }
        }
    }
}
