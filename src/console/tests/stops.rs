//! A stop reaches what the operator meant, or the screen says that it did not.

use super::*;
use crate::protocol::rpc::{Role, Subscribed};

#[test]
fn stops_work_from_the_help() {
    let mut console = TestConsole::runaway();
    assert_eq!(console.press("? H").actions(), [halt("amr")]);
    assert_eq!(
        console.press("? p").actions(),
        [Action::PauseMission { mission_id: "mn_4".into() }]
    );
    console.press("? c").shows("Cancel this mission?");
}

#[test]
fn a_dialog_that_ignores_a_stop_says_so() {
    for keys in ["o H", "c p", "e Ctrl-S H"] {
        assert_eq!(TestConsole::runaway().press(keys).shows("does not work here").actions(), []);
    }
}

#[test]
fn a_pause_names_the_missions_that_it_did_not_go_to() {
    let mut console = TestConsole::runaway();
    let mut yard = Script { mono_ms: console.dock.mono_ms, ..Script::dock() };
    let [added, _, synced] = yard.start("mn_y", None).connection();
    let session = Subscribed { role: Role::Watch, ..yard.session() };
    console.connect("yard", [added, Update::Connected(session), synced]);
    assert_eq!(console.press("* p").accept().len(), 1);
    console.shows("NOT PAUSED: 1 mission that no runner here can pause: mn_y");
}

#[test]
fn halting_all_reaches_an_older_runner_that_lists_no_robot() {
    let mut tools = Script::default();
    let mission = json!({"steps": [{"id": "go", "capability": "drive"}]});
    tools.emit("mission_started", json!({"mission_id": "m", "mission": mission}));
    let mut connection = tools.connection();
    let Update::Connected(session) = &mut connection[1] else { unreachable!() };
    session.methods.retain(|name| !name.starts_with("fleet/"));
    for (mut console, halts) in [(TestConsole::empty(), 1), (TestConsole::runaway(), 2)] {
        console.connect("tools", connection.clone());
        let commands = console.press("F9 F9").commands();
        let (runner, order) = commands.last().unwrap();
        assert_eq!((commands.len(), &**runner, &order.action), (halts, "tools", &halt("default")));
    }
}
