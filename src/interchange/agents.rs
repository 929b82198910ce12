//! Exports agents' activity as JSON Lines of Agent Host Protocol (AHP) actions.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::mapper::{Disposition, Mapped, MappingNote, SessionMapper};
use crate::{fleet::words, protocol::Body, recording::Recording};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const LISTED_DROPS: usize = 10;

/// Writes the actions. Returns a summary of how many events were mapped, carried and dropped.
pub fn write(out: &mut dyn Write, recording: &mut Recording) -> io::Result<Vec<String>> {
    let mut mappers: HashMap<String, SessionMapper> = HashMap::new();
    let mut counts = DispositionCounts::default();
    for event in recording.events() {
        let (_, event) = event?;
        let Body::Agent(agent) = &event.body else { continue };
        let mapper = mappers.entry(agent.session_id.clone()).or_default();
        let meta_before = mapper.meta.clone();
        let Mapped { mut actions, note } = mapper.map(&agent.event, event.at);
        // This action replaces all of `_meta`, so it must carry every total, changed or not.
        if mapper.meta != meta_before {
            actions.push(super::actions::meta_changed(&mapper.meta));
        }
        for mut action in actions {
            // An action does not name its session, and one file may hold many sessions.
            action["channel"] = channel(&action, &agent.session_id).into();
            super::write_line(out, &action)?;
        }
        counts.count(&agent.session_id, note);
    }
    Ok(counts.lines())
}

fn channel(action: &Value, session: &str) -> String {
    let is_of_session = action["type"].as_str().is_some_and(|kind| kind.starts_with("session/"));
    let scheme = if is_of_session { "ahp-session" } else { "ahp-chat" };
    format!("{scheme}:/{}", utf8_percent_encode(session, RESERVED))
}

#[derive(Default)]
struct DispositionCounts {
    mapped: usize,
    carried: usize,
    /// For each event type and reason, how many events were dropped and where the first one is.
    dropped: BTreeMap<(String, &'static str), (usize, String)>,
}

impl DispositionCounts {
    fn count(
        &mut self,
        session: &str,
        MappingNote { index, kind, disposition, detail }: MappingNote,
    ) {
        match disposition {
            Disposition::Mapped => self.mapped += 1,
            Disposition::Carried => self.carried += 1,
            Disposition::Dropped => {
                let first = || (0, format!("event {} of {session}", index + 1));
                self.dropped.entry((kind, detail)).or_insert_with(first).0 += 1;
            }
        }
    }

    fn lines(self) -> Vec<String> {
        let Self { mapped, carried, dropped: drops } = self;
        let dropped: usize = drops.values().map(|(count, _)| count).sum();
        let all = words::count(mapped + carried + dropped, "agent event");
        let drops = drops.into_iter().take(LISTED_DROPS).map(|((kind, detail), (count, first))| {
            format!("dropped {count} `{kind}`, first at {first}: {detail}")
        });
        let summary = format!("{all}: {mapped} mapped, {carried} carried, {dropped} dropped");
        std::iter::once(summary).chain(drops).collect()
    }
}
