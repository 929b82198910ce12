//! Reads a runner's last known state from its journal, without changing the journal.

use std::{io, path::Path};

use super::JOURNAL_FILE;
use crate::{
    protocol::{Body, Event, Json, ObjectiveUpdated},
    sqlite::ReadOnlyDatabase,
};

fn select(folder: &Path, query: &str) -> io::Result<Vec<Event>> {
    let journal = ReadOnlyDatabase::open(&folder.join(JOURNAL_FILE))?;
    let texts = || -> rusqlite::Result<Vec<String>> {
        journal.prepare(query)?.query_map([], |row| row.get(0))?.collect()
    };
    let texts = texts().map_err(io::Error::other)?;
    Ok(texts.iter().flat_map(|text| Json::parse(text)).map(Event::decode).collect())
}

/// Returns the last update of each robot that may have been moving, and the first and latest events
/// of each unfinished mission. The result is empty if everything was at rest.
pub fn motion(folder: &Path) -> io::Result<Vec<Event>> {
    // The `kind IN` test looks redundant, but SQLite uses the partial index only if the query
    // repeats the index's condition.
    let mut events = select(
        folder,
        "SELECT json FROM events WHERE seq IN (
            SELECT max(seq) FROM events
                WHERE kind IN ('robot_updated', 'mission_finished', 'mission_lost') AND kind = 'robot_updated'
                GROUP BY subject
            UNION SELECT max(seq) FROM events
                WHERE item IN (SELECT seq FROM events WHERE seq IN open_items AND kind = 'mission_started')
                GROUP BY item, kind)",
    )?;
    events.retain(|event| match &event.body {
        Body::RobotUpdated(robot) => robot.may_be_moving() && !robot.retired,
        _ => true,
    });
    Ok(events)
}

/// The latest update of each objective that reins created, which are those with an `ob_` id.
pub fn objectives(folder: &Path) -> io::Result<Vec<ObjectiveUpdated>> {
    let events = select(
        folder,
        "SELECT json FROM events WHERE seq IN (SELECT max(seq) FROM events
            WHERE subject BETWEEN 'ob_' AND 'ob`' AND kind = 'objective_updated' GROUP BY subject)",
    )?;
    let records = events.into_iter().filter_map(|event| match event.body {
        Body::ObjectiveUpdated(updated) => Some(updated),
        _ => None,
    });
    Ok(records.collect())
}
