//! Followers on real files, databases and stores in a temporary folder.

use std::{
    fs,
    io::Write,
    sync::mpsc::{self, Receiver},
};

use rusqlite::Connection;
use serde_json::{Value, json};

use super::{intake::RecordBatch, *};
use crate::{
    control::objective::ObjectiveChange,
    protocol::{Body, Event, Json, RefusalCode},
};

const MOTEBIT: &str = include_str!("../../../tests/data/follow/motebit.jsonl");
const EXPORT: &str = include_str!("../../../tests/data/follow/motebit-export.json");
const OLD_GRACKLE: &str = include_str!("../../../tests/data/follow/grackle-old.jsonl");
const TRANSCRIPT: &str = include_str!("../../../tests/data/follow/transcript.jsonl");

pub(super) struct Bench {
    pub follower: Follower,
    intake: Intake,
    batches: Receiver<RecordBatch>,
    pub notices: Vec<String>,
    folder: tempfile::TempDir,
}

impl Bench {
    pub fn new() -> Self {
        let (folder, (sender, batches)) = (tempfile::tempdir().unwrap(), mpsc::channel());
        let follower = Follower::unopened(&folder.path().join("log"), "log");
        let intake = Intake::new(move |batch| sender.send(batch).unwrap());
        Self { follower, intake, batches, notices: Vec::new(), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&mut self, name: &str, text: &str) -> &mut Self {
        fs::write(self.path(name), text).unwrap();
        self
    }

    fn append(&mut self, name: &str, text: &str) -> &mut Self {
        let file = fs::OpenOptions::new().create(true).append(true).open(self.path(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
        self
    }

    pub fn poll(&mut self) -> Vec<Value> {
        self.follower.poll(&mut self.intake);
        self.intake.flush();
        let mut events = Vec::new();
        for (at, body) in self.batches.try_iter().flatten() {
            match body {
                Body::Notice(notice) => self.notices.push(notice.message),
                body => events.push(Event::new(0, at, body).json.value()),
            }
        }
        events
    }

    /// Polls, and returns one field of each new event, joined with spaces.
    pub fn new_fields(&mut self, pointer: &str) -> String {
        let field = |event: Value| event.pointer(pointer).unwrap().to_string().replace('"', "");
        self.poll().into_iter().map(field).collect::<Vec<_>>().join(" ")
    }

    pub fn change(&self, change: ObjectiveChange) -> Result<bool, RefusalCode> {
        let Some(Reader::Store(store)) = &self.follower.reader else { panic!("no store") };
        store.change("a.b", &change).map_err(|refusal| refusal.code)
    }

    fn revise(&mut self, revision: u64, changes: Value) -> &mut Self {
        let mut record = json!({ "id": "a.b", "revision": revision, "phase": "active",
            "maxRounds": 3, "roundsStarted": 1, "schemaVersion": 1 });
        record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.write(&format!("log/.revisions/a~002eb/{revision}.json"), &record.to_string())
    }
}

fn envelope(id: u64) -> String {
    let envelope = json!({ "event_id": id, "motebit_id": "m", "timestamp": 1_790_000_000_000 + id,
        "event_type": "plan_completed", "payload": { "plan_id": "p" } });
    format!("{envelope}\n")
}

fn said(session: &str, text: &str) -> String {
    let timestamp = "2026-06-01T09:00:00Z";
    format!(
        "{}\n",
        json!({ "session_id": session, "type": "text", "timestamp": timestamp, "content": text })
    )
}

#[test]
fn a_log_is_followed_as_it_grows_is_cut_short_and_is_rotated() {
    let mut bench = Bench::new();
    assert_eq!(bench.write("log", "").new_fields("/event_id"), "");
    assert_eq!(bench.follower.caveat().unwrap(), "empty so far");
    let second = envelope(2);
    let (start, end) = second.split_at(20);
    assert_eq!(bench.append("log", &(envelope(1) + start)).new_fields("/event_id"), "1");
    assert_eq!(bench.append("log", end).append("log", &envelope(1)).new_fields("/event_id"), "2");
    assert_eq!(bench.write("log", &envelope(3)).new_fields("/event_id"), "3");
    let grown_back = [2, 4, 5].map(envelope).concat();
    assert_eq!(bench.write("log", &grown_back).new_fields("/event_id"), "4 5");
    fs::rename(bench.append("log", &envelope(6)).path("log"), bench.path("log.1")).unwrap();
    assert_eq!(bench.write("log", envelope(7).trim_end()).new_fields("/event_id"), "6 7");
    assert_eq!(bench.follower.caveat(), None);
    assert_eq!(bench.notices.last().unwrap(), "log was replaced: reading it afresh");

    fs::remove_file(bench.path("log")).unwrap();
    assert_eq!(bench.poll().len() + bench.poll().len(), 0);
    assert_eq!(bench.follower.caveat().unwrap(), "source missing");
    assert_eq!(bench.write("log", &envelope(8)).new_fields("/event_id"), "8");
    assert_eq!(bench.follower.caveat(), None);
}

#[test]
fn equal_lines_are_all_kept_and_none_comes_twice_from_a_rewritten_log() {
    let mut bench = Bench::new();
    assert_eq!(
        bench.write("log", &said("s", "ha").repeat(2)).new_fields("/event/content"),
        "ha ha"
    );
    let rewritten = said("s", "oh") + &said("s", "ha").repeat(3);
    assert_eq!(bench.write("log", &rewritten).new_fields("/event/content"), "oh ha");
}

#[test]
fn what_cannot_be_read_is_counted_with_its_line_and_the_rest_goes_on() {
    let sealed = envelope(2).replace(r#""plan_id":"p""#, r#""_encrypted":true,"_data":"x""#);
    let text = ["ail\"}\n\n", &envelope(1), &sealed, "{}\n", &envelope(3)].concat();
    let mut bench = Bench::new();
    assert_eq!(bench.write("log", &text).new_fields("/event_id"), "1 3");
    assert_eq!(bench.follower.caveat().unwrap(), "2 unreadable, 1 encrypted");
    assert_eq!(bench.notices[0], "line 1 of log: not JSON: expected value at column 1");
    assert!(bench.notices[1].starts_with("line 4 of log: encrypted payload"));
    assert_eq!(bench.notices[2], "line 5 of log: not a record of a known kind");

    bench.append("log", &"?\n".repeat(250)).poll();
    assert_eq!(bench.notices.len(), 3 + 100 + 1);
    assert_eq!(bench.notices[103], "150 more lines of log could not be read in full");
    assert_eq!(bench.follower.caveat().unwrap(), "252 unreadable, 1 encrypted");
}

#[test]
fn an_export_is_read_however_it_is_laid_out_and_again_when_it_is_rewritten() {
    let lines: Vec<_> = MOTEBIT.lines().take(2).collect();
    let compact = format!("{{\"events\":[{}]}}", lines.join(","));
    let one_a_line = format!("{{\"events\":[\n{}\n]}}", lines.join(",\n"));
    for text in
        [EXPORT, EXPORT.trim_end(), &compact, &one_a_line, &format!("[{}]", lines.join(","))]
    {
        let mut bench = Bench::new();
        assert_eq!(bench.write("log", text).new_fields("/event_id"), "e1 e2", "{text}");
        let longer = format!("{{\"events\":[{},\n\n7,{}]}}", lines[1], envelope(9));
        assert_eq!(bench.write("log", &longer[..30]).new_fields("/event_id"), "");
        assert_eq!(bench.write("log", &longer).new_fields("/event_id"), "9");
        assert_eq!(bench.notices, ["line 3 of log: not a record of a known kind"]);
    }
}

#[test]
fn old_grackle_logs_give_their_pairing_failures_and_cost() {
    let events = Bench::new().write("log", OLD_GRACKLE).poll();
    assert_eq!(events[0]["event"]["toolCallId"], "toolu_1");
    assert_eq!(events[1]["event"]["toolCallId"], "toolu_1");
    assert_eq!(events[1]["event"]["toolError"], true);
    assert_eq!(events[1]["at"], 1_780_304_401_000_u64);
    let usage = Json::parse(events[2]["event"]["content"].as_str().unwrap()).unwrap();
    assert_eq!(usage.value()["cost_millicents"], 1_250);
}

#[test]
fn a_folder_of_logs_gains_sessions_and_one_bad_file_costs_only_itself() {
    let mut bench = Bench::new();
    assert_eq!(
        bench.write("log/logs/a/stream.jsonl", &said("a", "1")).new_fields("/session_id"),
        "a"
    );
    bench
        .write("log/logs/b/stream.jsonl", &said("b", "2"))
        .write("log/logs/c/stream.jsonl", "junk\n");
    assert_eq!(
        bench.append("log/logs/a/stream.jsonl", &said("a", "3")).new_fields("/event/content"),
        "3 2"
    );
    assert_eq!(bench.follower.caveat().unwrap(), "1 unreadable");
    assert!(bench.notices[0].starts_with("logs/c/stream.jsonl: line 1 is not JSON"));
}

#[test]
fn transcript_entries_are_read_from_the_memory_that_agenticros_keeps() {
    let stored = |line: &str| {
        let content = line.replace("\"result\"", "\"step\"");
        json!({ "namespace": "mission:mn_1", "content": content, "tags": ["mission_transcript"] })
    };
    let other = json!({ "namespace": "amr", "content": "the dock is behind the door" });
    let records: Vec<_> = TRANSCRIPT.lines().map(stored).chain([other]).collect();
    let memory = format!("{:#}", json!({ "version": 1, "records": records }));
    let events = Bench::new().write("log", &memory).poll();
    assert_eq!(events, Bench::new().write("log", TRANSCRIPT).poll());
    assert_eq!(events[1]["entry"]["result"]["error"], "gripper slipped");
    assert_eq!(events[1]["at"], 1_790_000_005_000_u64);
}

#[test]
fn a_database_is_followed_through_its_write_ahead_log_and_past_a_purge() {
    let mut bench = Bench::new();
    let motebit = Connection::open(bench.path("log")).unwrap();
    let schema = "PRAGMA journal_mode = WAL; CREATE TABLE events (event_id TEXT PRIMARY KEY,
        motebit_id, device_id, event_type, payload, version_clock, timestamp, tombstoned)";
    motebit.execute_batch(schema).unwrap();
    let insert = |id: &str, payload: &str| {
        let row =
            "INSERT INTO events VALUES (?1, 'm', NULL, 'plan_completed', ?2, 1, 1790000000, 0)";
        motebit.execute(row, [id, payload]).unwrap();
    };
    ["a", "b", "c"].into_iter().for_each(|id| insert(id, r#"{"plan_id":"p"}"#));
    assert_eq!(bench.new_fields("/event_id"), "a b c");
    motebit.execute("DELETE FROM events WHERE event_id != 'a'", []).unwrap();
    insert("d", r#"{"plan_id":"p"}"#);
    insert("e", r#"{"_encrypted":true}"#);
    assert_eq!(bench.new_fields("/event_id"), "d");
    assert!(bench.notices[1].starts_with("row 3 of log: encrypted payload"));
    insert("f", r#"{"plan_id":"p"}"#);
    drop(motebit);
    assert_eq!(bench.new_fields("/event_id"), "f");
    assert_eq!(bench.folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_store_gives_each_revision_once_and_its_head_again_when_it_is_restored() {
    let mut bench = Bench::new();
    bench.revise(1, json!({})).revise(2, json!({})).write("log/.revisions/a~002eb/3.json.tmp", "{");
    assert_eq!(bench.new_fields("/objective/revision"), "1 2");
    assert_eq!(bench.revise(3, json!({})).new_fields("/objective/revision"), "3");
    assert_eq!(bench.new_fields("/objective/revision"), "");
    fs::remove_file(bench.path("log/.revisions/a~002eb/3.json")).unwrap();
    bench.write("log/a.b.json", "{}");
    assert_eq!(bench.new_fields("/objective/revision"), "2");
}

#[test]
fn a_change_builds_on_the_newest_revision_and_keeps_unknown_fields() {
    let mut bench = Bench::new();
    bench.revise(1, json!({})).poll();
    bench.revise(2, json!({ "roundsStarted": 2, "novel": [1.50] }));
    assert_eq!(bench.change(ObjectiveChange::Pause), Ok(true));
    assert_eq!(bench.change(ObjectiveChange::Pause), Ok(false));
    let written = fs::read_to_string(bench.path("log/.revisions/a~002eb/3.json")).unwrap();
    assert_eq!(written, fs::read_to_string(bench.path("log/a.b.json")).unwrap());
    let written = Json::parse(&written).unwrap().value();
    let kept = ["revision", "phase", "roundsStarted", "novel"].map(|name| written[name].clone());
    assert_eq!(kept, [json!(3), json!("paused"), json!(2), json!([1.5])]);
    assert_eq!(bench.path("log/.revisions/a~002eb").read_dir().unwrap().count(), 3);

    let resume =
        |expected_revision| ObjectiveChange::Resume { expected_revision, max_rounds: None };
    assert_eq!(bench.change(resume(2)), Err(RefusalCode::Stale));
    assert_eq!(bench.change(resume(3)), Ok(true));
    bench.revise(5, json!({ "phase": "complete" }));
    assert_eq!(bench.change(ObjectiveChange::Pause), Err(RefusalCode::Finished));
    bench.revise(6, json!({ "schemaVersion": 2 }));
    assert_eq!(bench.change(ObjectiveChange::Pause), Err(RefusalCode::Unsupported));
    assert!(!bench.path("log/.revisions/a~002eb/7.json").exists());
}

#[test]
fn a_record_with_only_a_copy_gets_its_next_revision_unless_it_has_no_number() {
    let copy = |revision: Value| json!({ "id": "a.b", "revision": revision, "phase": "active", "maxRounds": 3, "roundsStarted": 1 });
    let mut bench = Bench::new();
    bench.write("log/a.b.json", &copy(Value::Null).to_string()).poll();
    assert_eq!(bench.change(ObjectiveChange::Pause), Err(RefusalCode::Storage));
    bench.write("log/a.b.json", &copy(json!(4)).to_string());
    assert_eq!(bench.change(ObjectiveChange::Pause), Ok(true));
    assert!(bench.path("log/.revisions/a~002eb/5.json").exists());
}

#[test]
fn rival_writers_never_lose_a_revision_to_each_other() {
    let mut bench = Bench::new();
    bench.revise(1, json!({}));
    let store = namzu::NamzuStore::open(&bench.path("log")).unwrap();
    let raise = |first: u64| {
        let tries = (1..=40).map(|expected_revision| ObjectiveChange::Resume {
            expected_revision,
            max_rounds: Some(first + expected_revision),
        });
        tries.filter(|change| store.change("a.b", change) == Ok(true)).count()
    };
    let wins = std::thread::scope(|scope| {
        [100, 200].map(|first| scope.spawn(move || raise(first))).map(|rival| rival.join().unwrap())
    });
    assert_eq!(wins[0] + wins[1], 40);
    assert_eq!(bench.poll().len(), 41);
}

#[test]
fn a_file_of_no_known_kind_is_refused_with_what_was_expected() {
    for (text, cause) in [
        ("a,b\n1,2\n", "line 1 is not JSON"),
        ("{\"level\":3}\n", "JSON of no known kind"),
        ("{\n\"events\": [\n", "EOF while parsing a list at line 2"),
    ] {
        let mut bench = Bench::new();
        let refusal = Follower::open(&bench.write("log", text).path("log"), "log").err().unwrap();
        assert!(
            refusal.to_string().contains(cause) && refusal.to_string().contains(EXPECTED),
            "{refusal}"
        );
    }
}
