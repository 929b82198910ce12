//! Pulls the rest of the present, and history, one small request at a time.

use std::collections::VecDeque;

use serde_json::Value;

use super::Update;
use crate::protocol::{
    Event,
    rpc::{HistoryPage, HistoryQuery},
};

/// Half a second at 64 kbit/s: about as long as a page may hold up the reply to a stop.
const SMALLEST_PAGE_BYTES: usize = 4 << 10;
const LARGEST_PAGE_BYTES: usize = 256 << 10;
const QUICK_PAGE_MS: u64 = 100;
const SLOW_PAGE_MS: u64 = 500;
const MAX_SEARCHES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Asked {
    Rest,
    Search,
    Past,
    /// A page of a past that a reset has since made void.
    Void,
}

#[derive(Debug, Default)]
pub struct HistoryLoader {
    cursor: Option<Value>,
    complete: bool,
    pages_wanted: usize,
    searches: VecDeque<HistoryQuery>,
    asked: Option<Asked>,
    page_bytes: usize,
    /// An outline of the present has come, and not yet all the rest.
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
        if matches!(self.asked, Some(Asked::Past | Asked::Rest)) {
            self.asked = Some(Asked::Void);
        }
    }

    pub fn link_dropped(&mut self) {
        self.asked = None;
    }

    /// With its method.
    pub fn next_query(&mut self, abridge: bool) -> Option<(&'static str, HistoryQuery)> {
        if self.asked.is_some() {
            return None;
        }
        let (asked, query) = match self.searches.front() {
            Some(search) => (Asked::Search, search.clone()),
            None if self.lacks_rest => (Asked::Rest, HistoryQuery::default()),
            None if self.complete || self.pages_wanted == 0 => return None,
            None => (
                Asked::Past,
                HistoryQuery { cursor: self.cursor.clone(), abridge, ..Default::default() },
            ),
        };
        self.asked = Some(asked);
        self.page_bytes = self.page_bytes.clamp(SMALLEST_PAGE_BYTES, LARGEST_PAGE_BYTES);
        let method = if asked == Asked::Rest { "present" } else { "history" };
        Some((method, HistoryQuery { max_bytes: Some(self.page_bytes), ..query }))
    }

    pub fn receive(&mut self, page: HistoryPage, took_ms: u64) -> Option<Update> {
        match took_ms {
            ..QUICK_PAGE_MS => self.page_bytes *= 4,
            SLOW_PAGE_MS.. => self.page_bytes /= 2,
            _ => {}
        }
        let events = page.events.into_iter().map(Event::decode).collect();
        let more = page.next.is_some();
        match self.asked.take()? {
            Asked::Void => None,
            Asked::Rest => {
                self.lacks_rest = more;
                Some(Update::Rest { events, more })
            }
            Asked::Past => {
                self.pages_wanted = self.pages_wanted.saturating_sub(1);
                (self.cursor, self.complete) = (page.next, !more);
                Some(Update::Past { events, more })
            }
            Asked::Search => {
                let search = self.searches.pop_front()?;
                if more {
                    self.searches.push_front(HistoryQuery { cursor: page.next, ..search });
                }
                Some(Update::Found { events, more })
            }
        }
    }
}
