//! Large inputs and outputs are requested only when they are shown.

use super::*;
use crate::{
    fleet::{Fleet, script::fetch_the_box},
    protocol::Event as Wire,
};

fn scan(dock: &mut Script, step: usize) -> &mut Script {
    let result = json!({"id": "shelf", "status": "ok", "outputs": {"points": "7".repeat(40_000)}});
    dock.emit(
        "transcript",
        json!({"entry": {"mission_id": "mn_1", "step_index": step, "result": result}}),
    )
}

/// Returns a console that got the events without their large values, and the complete events.
fn abridged(story: impl FnOnce(&mut Script) -> &mut Script) -> (TestConsole, Vec<Wire>) {
    let mut whole = Vec::new();
    let console = TestConsole::new(|dock| {
        whole = story(dock).events.clone();
        dock.events = whole
            .iter()
            .map(|event| Wire::decode(Wire::abridge_text(event.json.clone())))
            .collect();
        dock
    });
    (console, whole)
}

/// Answers the console's requests for large values, and returns how many events it asked for.
fn deliver(console: &mut TestConsole, whole: &[Wire]) -> usize {
    let asked = console.app.ui.effects.drain(..).flat_map(|effect| match effect {
        ConsoleEffect::Send(_, LinkRequest::Find(query)) => query.seqs,
        _ => Vec::new(),
    });
    let events = Vec::from_iter(asked.map(|seq| whole[seq as usize - 1].clone()));
    let count = events.len();
    console.update("dock", Update::Found { events, more: false });
    count
}

#[test]
fn an_output_is_fetched_when_its_step_is_inspected() {
    let (mut console, whole) =
        abridged(|dock| scan(dock.start("mn_1", None), 0).dispatch("mn_1", 1, 1));
    assert_eq!(deliver(console.press("Enter"), &whole), 0);
    assert_eq!(deliver(console.press("k").shows("have not come yet"), &whole), 1);
    console.shows("7777777777").lacks("have not come yet");
}

#[test]
fn a_plan_is_never_edited_repeated_or_copied_without_its_inputs() {
    let mut mission = fetch_the_box();
    mission["steps"][0]["inputs"]["map"] = "7".repeat(40_000).into();
    for (key, done) in [("e", "Edit fetch"), ("o", "Pursue this mission"), ("Y", "sent the JSON")] {
        let (mut console, whole) = abridged(|dock| {
            dock.emit("mission_started", json!({"mission_id": "mn_1", "mission": mission}))
                .finish("mn_1", "ok")
        });
        assert_eq!(deliver(console.press(key).shows("is being loaded").lacks(done), &whole), 1);
        console.press(key).shows(done);
    }
}

#[test]
fn running_work_is_never_let_go_to_save_memory() {
    let mut console = TestConsole::empty();
    console.app.ui.fleet = Fleet::keeping(200_000);
    let connection = console.dock.start("mn_1", None).connection();
    console.connect("dock", connection);
    for step in 0..150 {
        console.then(|dock| scan(dock, step));
    }
    let mission = console.app.ui.fleet.runner("dock").unwrap().record.mission("mn_1").unwrap();
    assert!(mission.unloaded().len() > 140);
    assert_eq!(console.press("p").actions(), [Action::PauseMission { mission_id: "mn_1".into() }]);
}
