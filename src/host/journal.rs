//! The journal: one runner's events, in an SQLite file.

use std::{
    io,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, Params, params};
use serde_json::Value;

use super::{
    database::{self, DatabaseFormat},
    snapshot::{JournalEntry, LASTING},
};
use crate::{
    control::{MAX_REMEMBERED, Recovered},
    protocol::{
        Body, CommandLogged, Event, Json, Refusal, RefusalCode, limits,
        rpc::{HistoryPage, HistoryQuery},
    },
    recording::journal::{FILE, VERSION},
};

const FORMAT: DatabaseFormat = DatabaseFormat {
    version: VERSION,
    synchronous: "NORMAL",
    holds: "its history",
    schema: "
        CREATE TABLE events (
            seq INTEGER PRIMARY KEY, item INTEGER NOT NULL, kind TEXT NOT NULL,
            subject TEXT, parent TEXT, json TEXT NOT NULL);
        CREATE INDEX by_item ON events (item DESC, seq);
        CREATE INDEX by_subject ON events (subject) WHERE subject IS NOT NULL;
        CREATE INDEX by_parent ON events (parent) WHERE parent IS NOT NULL;
        CREATE INDEX by_kind ON events (kind) WHERE kind IN ('robot_updated', 'mission_finished', 'mission_lost');
        CREATE TABLE open_items (item INTEGER PRIMARY KEY);
        CREATE TABLE intents (command_id TEXT PRIMARY KEY, json TEXT NOT NULL);",
};

const DEFAULT_PAGE_BYTES: usize = 64 << 10;
/// Limits the bytes read for one history page, before abridging, because commits wait behind it.
const MAX_READ_BYTES: usize = 8 << 20;
/// At startup, each robot's last mission is looked for among this many of the newest events.
const RECALLED_EVENTS: i64 = 5_000;
/// These say whether asking is on, and hold the notes and acknowledgements, so they are never trimmed.
const NEWEST_LASTING: &str = "SELECT max(seq) FROM events WHERE subject = ?1 GROUP BY kind";
const TRIM_EVERY_BYTES: usize = 256 << 10;

pub struct Journal {
    connection: Connection,
    path: PathBuf,
    max_bytes: u64,
    bytes_since_trim: usize,
}

impl Journal {
    pub fn open(folder: &Path, max_bytes: u64) -> io::Result<Self> {
        Ok(Self {
            connection: database::open(&folder.join(FILE), &FORMAT)?,
            path: folder.join(FILE),
            max_bytes,
            bytes_since_trim: 0,
        })
    }

    pub fn explain(&self, error: rusqlite::Error) -> io::Error {
        FORMAT.explain(&self.path, error)
    }

    /// Reads the state that the previous run left, and the events needed to rebuild the snapshot.
    pub fn recover(&self) -> rusqlite::Result<(Recovered, Vec<Event>)> {
        let newest = "SELECT ifnull(max(seq), 0) FROM events";
        let last_seq: i64 = self.connection.query_row(newest, [], |row| row.get(0))?;
        let events = |texts: Vec<String>| {
            texts.into_iter().flat_map(|text| Json::parse(&text)).map(Event::decode)
        };
        let earlier = self.texts(
            "SELECT json FROM events WHERE kind NOT IN ('capabilities_listed', 'objective_updated') AND item IN
                (SELECT item FROM open_items UNION SELECT item FROM events WHERE seq > ?1) ORDER BY seq",
            [last_seq - RECALLED_EVENTS],
        )?;
        // SQLite uses a partial index only if the query repeats the index's condition.
        const INDEXED: &str = "kind IN ('robot_updated', 'mission_finished', 'mission_lost')";
        let robots = self.texts(
            &format!(
                "SELECT json FROM events WHERE seq IN (SELECT max(seq) FROM events
                    WHERE {INDEXED} AND kind = 'robot_updated' GROUP BY subject) ORDER BY subject"
            ),
            [],
        )?;
        let mut ended_missions = self.texts(
            &format!("SELECT subject FROM events WHERE {INDEXED} AND kind != 'robot_updated' ORDER BY seq DESC LIMIT {MAX_REMEMBERED}"),
            [],
        )?;
        ended_missions.reverse();
        let lasting = format!("SELECT json FROM events WHERE seq IN ({NEWEST_LASTING})");
        let lasting = events(self.texts(&lasting, [LASTING])?);
        let intents = self.texts("SELECT json FROM intents", [])?;
        let robots = events(robots).filter_map(|event| match event.body {
            Body::RobotUpdated(robot) => Some(robot),
            _ => None,
        });
        let mut recovered = Recovered {
            last_seq: last_seq as u64,
            robots: robots.collect(),
            ended_missions,
            unlogged_starts: intents.iter().flat_map(|text| serde_json::from_str(text)).collect(),
            ..Recovered::default()
        };
        for event in lasting {
            match event.body {
                Body::PolicyUpdated(policy) => recovered.policy = Some(policy),
                Body::InboxUpdated(inbox) => recovered.inbox = Some(inbox),
                _ => {}
            }
        }
        Ok((recovered, events(earlier).collect()))
    }

    fn texts(&self, query: &str, params: impl Params) -> rusqlite::Result<Vec<String>> {
        self.connection.prepare(query)?.query_map(params, |row| row.get(0))?.collect()
    }

    pub fn append<'a>(
        &mut self,
        events: impl Iterator<Item = &'a JournalEntry>,
    ) -> rusqlite::Result<()> {
        let transaction = self.connection.transaction()?;
        let run =
            |sql, params: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(params);
        for JournalEntry { seq, item, kind, subject, parent, ends_item, json } in events {
            let (seq, item) = (*seq as i64, *item as i64);
            run(
                "INSERT OR REPLACE INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
                params![seq, item, kind, subject, parent, json.text()],
            )?;
            match (seq == item, ends_item) {
                (true, false) => run("INSERT OR IGNORE INTO open_items VALUES (?1)", &[&item])?,
                (false, true) => run("DELETE FROM open_items WHERE item = ?1", &[&item])?,
                _ if kind == "command_logged" => {
                    run("DELETE FROM intents WHERE command_id = ?1", &[subject])?
                }
                _ => 0,
            };
            self.bytes_since_trim += json.text().len();
        }
        transaction.commit()
    }

    /// Records a start command before it takes effect, so that it can be logged after a crash.
    pub fn note_intent(&self, start: &CommandLogged) -> rusqlite::Result<()> {
        let mut insert =
            self.connection.prepare_cached("INSERT OR REPLACE INTO intents VALUES (?1, ?2)")?;
        insert.execute([&start.command_id, Json::of(start).text()]).map(drop)
    }

    /// If the journal is too large, deletes the oldest finished items, a few at a time so that
    /// commits never wait long. Halts and objectives are in the ledger, and are not affected.
    pub fn trim(&mut self) -> rusqlite::Result<()> {
        if self.bytes_since_trim < TRIM_EVERY_BYTES {
            return Ok(());
        }
        let used: i64 = self.connection.query_row(
            "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
            [],
            |row| row.get(0),
        )?;
        // The newest item is never deleted, because the next run continues from its `seq`.
        let dropped = used as u64 > self.max_bytes
            && self.connection.execute(
                &format!(
                    "DELETE FROM events WHERE item IN (SELECT item FROM events
                    WHERE item NOT IN (SELECT item FROM open_items UNION {NEWEST_LASTING}
                        UNION SELECT item FROM events WHERE seq = (SELECT max(seq) FROM events))
                    ORDER BY item LIMIT 500)"
                ),
                [LASTING],
            )? > 0;
        if !dropped {
            self.bytes_since_trim = 0;
        }
        Ok(())
    }

    pub fn history(&self, query: &HistoryQuery) -> Result<HistoryPage, Refusal> {
        let after = match &query.cursor {
            None => (i64::MAX, 0),
            Some(cursor) => cursor.as_str().and_then(read_cursor).ok_or_else(|| {
                RefusalCode::Invalid.because("`cursor` must be the `next` of an earlier page")
            })?,
        };
        self.read_page(query, after).map_err(|error| {
            RefusalCode::Storage.because(format!("the journal could not be read: {error}"))
        })
    }

    fn read_page(
        &self,
        query: &HistoryQuery,
        (item, seq): (i64, i64),
    ) -> rusqlite::Result<HistoryPage> {
        let (filter, id) = match (&query.id, &query.about) {
            (Some(id), _) => ("subject = ?3", id.as_str()),
            (None, Some(prefix)) => (
                "seq IN (SELECT seq FROM events WHERE subject BETWEEN ?3 AND ?3 || char(1114111)
                    UNION SELECT seq FROM events WHERE parent BETWEEN ?3 AND ?3 || char(1114111))",
                prefix.as_str(),
            ),
            (None, None) => ("?3 = ''", ""),
        };
        let mut select = self.connection.prepare_cached(&format!(
            "SELECT item, seq, json FROM events WHERE item <= ?1 AND (item < ?1 OR seq > ?2) AND {filter} ORDER BY item DESC, seq"
        ))?;
        let max_bytes =
            query.max_bytes.unwrap_or(DEFAULT_PAGE_BYTES).min(limits::MESSAGE_BYTES / 2);
        let (mut page, mut bytes, mut last) = (HistoryPage::default(), 0, (item, seq));
        let (mut rows, mut read_bytes) = (select.query(params![item, seq, id])?, 0);
        while let Some(row) = rows.next()? {
            if !query.seqs.is_empty() && !query.seqs.contains(&(row.get::<_, i64>(1)? as u64)) {
                continue;
            }
            let text = row.get_ref(2)?.as_str()?;
            read_bytes += text.len();
            let json = Json::parse(text)
                .ok()
                .map(|json| if query.abridge { Event::abridge_text(json) } else { json });
            bytes += json.as_ref().map_or(0, |json| json.text().len() + 1);
            if (bytes > max_bytes || read_bytes > MAX_READ_BYTES) && !page.events.is_empty() {
                page.next = Some(Value::String(format!("{}.{}", last.0, last.1)));
                break;
            }
            page.events.extend(json);
            last = (row.get(0)?, row.get(1)?);
        }
        Ok(page)
    }
}

fn read_cursor(cursor: &str) -> Option<(i64, i64)> {
    let (item, seq) = cursor.split_once('.')?;
    Some((item.parse().ok()?, seq.parse().ok()?))
}
