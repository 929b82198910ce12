//! Copying, saving and comparing missions.

use insta::assert_snapshot;
use serde_json::Value;

use super::*;
use crate::{console::export::MissionExport, fleet::script::fetch_the_box};

/// `old` fails at its pick, and `new` reruns it from there with another object.
fn rerun(dock: &mut Script) -> &mut Script {
    let command = |method, kind, id| json!({"command_id": id, "method": method, "by": "ana", "target": {"kind": kind, "id": id}});
    dock.failing_mission("unrelated", None).wait(60_000).failing_mission("old", None);
    dock.emit("command_logged", command("mission/cancel", "mission", "old"));
    dock.emit("command_logged", command("robot/halt", "robot", "arm"));
    dock.emit("command_logged", command("robot/halt", "robot", "cart"));
    let mut mission = fetch_the_box();
    mission["steps"].as_array_mut().unwrap().remove(0);
    let inputs = json!({"robot_id": "arm", "object": "box", "seconds": 1});
    mission["steps"][0]["inputs"] = inputs.clone();
    dock.emit(
        "mission_started",
        json!({"mission_id": "new", "mission": mission, "rerun_of": "old"}),
    );
    let result = json!({"id": "pick", "capability": "pick_object", "status": "ok",
        "inputs": inputs, "outputs": {"held": true}, "duration_ms": 900});
    let entry = json!({"mission_id": "new", "step_index": 0, "step_total": 2, "result": result});
    dock.emit("transcript", json!({"entry": entry})).wait(900).finish("new", "ok")
}

impl TestConsole {
    fn copied(&mut self) -> Option<String> {
        self.app.ui.effects.drain(..).find_map(|effect| match effect {
            ConsoleEffect::Copy(text) => Some(text),
            _ => None,
        })
    }

    fn report(&mut self) -> Option<MissionExport> {
        self.app.ui.effects.drain(..).find_map(|effect| match effect {
            ConsoleEffect::Save(report) => Some(report),
            _ => None,
        })
    }
}

#[test]
fn an_id_an_error_and_json_are_copied() {
    let mut console = TestConsole::new(|dock| dock.failing_mission("m", None));
    assert_eq!(console.press("y").copied().unwrap(), "amr");
    assert_eq!(console.press("2 y").copied().unwrap(), "m");
    assert_eq!(console.press("E").copied().unwrap(), "pick: gripper slipped");
    let mut json =
        |keys| serde_json::from_str::<Value>(&console.press(keys).copied().unwrap()).unwrap();
    assert_eq!(json("Y"), fetch_the_box());
    assert_eq!(json("Enter Y")["error"], "gripper slipped");
}

#[test]
fn a_copy_is_inert_and_one_too_long_is_refused() {
    let mut console =
        TestConsole::new(|dock| dock.emit("notice", json!({"message": "a\nrm \u{1b}[2J"})));
    assert_eq!(console.press("E").shows("there is no error here").copied(), None);
    assert_eq!(
        console.palette("log").press("/").type_text("rm").press("Enter E").copied().unwrap(),
        "a rm �[2J"
    );
    console.app.ui.settings.low_bandwidth = true;
    console.then(|dock| dock.robot(&"x".repeat(2000), json!({})));
    assert_eq!(console.press("1 G y").shows("not copied: 2000 bytes").copied(), None);
}

#[test]
fn a_rerun_is_compared_with_its_original_from_either() {
    let mut console = TestConsole::new(rerun);
    let screen = console.press("2 d").screen();
    assert_snapshot!("compare", screen);
    console.press("d Down d").shows("ORIGINAL old").shows("RERUN new");
    console.press("Esc Down d").shows("is no rerun, and has none");
}

#[test]
fn a_rerun_that_failed_alike_shows_the_error() {
    let mut console = TestConsole::new(|dock| {
        dock.failing_mission("old", None);
        let start = json!({"mission_id": "new", "mission": fetch_the_box(), "rerun_of": "old"});
        let result = json!({"id": "pick", "status": "error", "error": "gripper slipped"});
        let entry =
            json!({"mission_id": "new", "step_index": 1, "step_total": 3, "result": result});
        dock.emit("mission_started", start).emit("transcript", json!({"entry": entry}))
    });
    console.press("2 d").shows("the same error   gripper slipped");
}

#[test]
fn a_saved_mission_has_its_lineage_and_commands_and_opens_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bug report.jsonl");
    let mut console = TestConsole::new(rerun);
    let mut save =
        || console.press("2").palette(&format!("save {}", path.display())).report().unwrap().save();
    assert!(save().text.starts_with("saved 2 missions"));
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(save().text.starts_with("NOT SAVED"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
    for (id, is_there) in [("unrelated", false), ("cart", false), ("old", true), ("arm", true)] {
        let named = [format!(r#""command_id":"{id}""#), format!(r#""mission_id":"{id}""#)];
        assert_eq!(named.iter().any(|name| text.contains(name)), is_there, "{id}");
    }
    assert!(text.contains("mission/cancel") && text.contains("robot_updated"));

    let mut reopened = TestConsole::empty();
    let events = crate::recording::read(text.as_bytes()).unwrap().into_events().flatten();
    crate::console::travel::open_file(&mut reopened.app.ui, events, &[]);
    reopened.press("2 d").shows("ORIGINAL old").shows("\"glass\"");
}

#[test]
fn saving_asks_the_runner_for_what_is_not_loaded() {
    let mut console = TestConsole::empty();
    let events = std::mem::take(&mut rerun(&mut console.dock).events);
    let (old, rest) = events.into_iter().partition(|e| e.body.mission_id() == Some("old"));
    console.dock.events = rest;
    console.dock.connection().into_iter().for_each(|update| console.update("dock", update));
    assert_eq!(console.press("2 s").report(), None);
    console.update("dock", Update::Found { events: Vec::new(), more: false });
    assert_eq!(console.report(), None);
    console.update("dock", Update::Found { events: old, more: false });
    assert!(console.report().unwrap().events.iter().any(|e| e.body.mission_id() == Some("old")));
}
