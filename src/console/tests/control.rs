//! Sending stop and start commands from the keyboard, and their dialogs.

use insta::assert_snapshot;

use super::*;
use crate::protocol::{
    RefusalCode,
    rpc::{Role, Subscribed},
};

fn pause(mission: &str) -> Action {
    Action::PauseMission { mission_id: mission.into() }
}

/// Connects a second runner that has the same robots and the same budget.
fn second_window(console: &mut TestConsole) {
    let mut second = Script { seq: 500, mono_ms: console.dock.mono_ms, ..Script::dock() };
    console.connect("dock-2", second.robot("amr", halted()).budget("active", 4, 5).connection());
}

#[test]
fn stops_need_no_dialog_and_are_safe_to_repeat() {
    let mut console = TestConsole::runaway();
    assert_eq!(console.press("p p H H h").actions(), [pause("mn_4"), halt("amr")]);
    console.shows("H halts");
}

#[test]
fn between_rounds_pause_and_cancel_point_to_halt() {
    let mut console = TestConsole::new(|dock| dock.failing_mission("m", None));
    for key in ["p", "c"] {
        assert_eq!(console.press(key).shows("H halts amr").actions(), []);
    }
}

#[test]
fn f9_twice_halts_every_robot_from_inside_any_overlay() {
    for opening in ["", "e", "e Ctrl-S", "c Tab", ":", "/", "?"] {
        let mut console = TestConsole::runaway();
        assert_eq!(console.press(opening).press("F9").shows("F9 again").actions(), []);
        assert_eq!(console.press("F9").actions(), [halt_fleet()]);
    }
    assert_eq!(TestConsole::runaway().press("F9 j F9").actions(), []);
}

#[test]
fn typed_and_pasted_text_never_commands() {
    for opening in ["", "e", "c", "c Tab", ":", "/"] {
        let mut console = TestConsole::runaway();
        assert_eq!(
            console.press(opening).input(Event::Paste("halt\ry\nHp\r".into())).actions(),
            []
        );
    }
    for opening in ["e", "c Tab", ":", "/"] {
        assert_eq!(TestConsole::runaway().press(opening).type_text("Hypq").actions(), []);
    }
}

#[test]
fn a_dialog_defaults_to_no_and_can_halt_too() {
    let mut console = TestConsole::runaway();
    assert_snapshot!("cancel", console.press("c").screen());
    assert_eq!(console.press("Enter").actions(), []);
    let commands = console.press("c Tab").type_text("wet floor").press("Enter H").accept();
    assert!(commands.iter().all(|order| order.reason.as_deref() == Some("wet floor")));
    let cancel = Action::CancelMission { mission_id: "mn_4".into() };
    assert_eq!(
        Vec::from_iter(commands.into_iter().map(|o| o.action)),
        [cancel, halt("amr"), halt("arm")]
    );
}

#[test]
fn a_cancel_whose_round_has_ended_pauses_the_budget_and_spares_the_next_round() {
    let mut console = TestConsole::runaway();
    console.press("c").then(|dock| dock.finish("mn_4", "error").start("mn_5", Some(5)));
    assert_eq!(
        console.press("y").actions(),
        [Action::PauseObjective { objective_id: "ob_1".into() }]
    );
}

#[test]
fn a_start_carries_what_was_seen_when_its_dialog_opened() {
    let mut console = TestConsole::runaway();
    console
        .then(|dock| dock.control("mn_4", json!({"paused": true})).result("mn_4", 1, "paused", 0));
    let seen = console.dock.seq;
    console.press("r").then(|dock| dock.control("mn_4", json!({"paused": true})));
    let refusal = RefusalCode::Stale.because("someone paused it again");
    let commands = console.press("y").answer(Delivery::Answered(Err(refusal)));
    assert_eq!(commands[0].seen.as_ref().unwrap().seq, seen);
    console.shows("refused by dock: someone paused it again");
}

#[test]
fn a_spent_budget_is_raised_from_the_lane() {
    let mut console = TestConsole::new(|dock| {
        dock.failing_mission("m", Some(5)).budget("blocked", 5, 5).reply("c", "no rounds", true)
    });
    console.shows("agent refused: budget of 5 rounds spent  r raises the budget");
    assert_snapshot!("raise_budget", console.press("r").screen());
    assert_eq!(console.press("5 y").shows("the budget must be 6 or more").actions(), []);
    let raise = Action::ResumeObjective { objective_id: "ob_1".into(), max_rounds: Some(50) };
    assert_eq!(console.press("0 y").actions(), [raise]);
}

#[test]
fn budgets_and_objectives_are_created() {
    let mut console = TestConsole::runaway();
    let actions = console.press("b 9 y o y").actions();
    assert!(matches!(
        &actions[..],
        [
            Action::CreateObjective { max_rounds: 9, mission: None, .. },
            Action::CreateObjective { max_rounds: 5, mission: Some(_), until: None, .. },
        ]
    ));
}

#[test]
fn two_windows_are_one_lane_and_get_one_command() {
    let mut console = TestConsole::runaway();
    second_window(&mut console);
    assert_eq!(console.app.ui.list().rows.len(), 2);
    for keys in ["H", "R y", "3 p"] {
        let commands = console.press(keys).commands();
        let [(first, one), (second, other)] = &commands[..] else { panic!("{commands:?}") };
        assert_ne!(first, second);
        assert_eq!(one.command_id, other.command_id);
        assert_eq!(one.seen != other.seen, keys == "R y");
    }
    console.exit("dock-2");
    assert_eq!(console.press("1 R").shows("nothing here is halted").actions(), []);
}

#[test]
fn marks_and_the_filter_choose_several_targets() {
    let mut console = TestConsole::runaway();
    console.then(|dock| dock.robot("scout", json!({})));
    console.press("/").type_text("fetch").press("Enter *").shows("2 marked");
    assert_eq!(console.press("H").actions(), [halt("amr"), halt("arm")]);
    assert_eq!(console.press("Esc Esc End H").actions(), [halt("scout")]);
}

#[test]
fn the_palette_takes_a_reason() {
    let commands =
        TestConsole::runaway().type_text(":pause human in aisle").press("Enter").accept();
    assert_eq!((&commands[0].action, commands[0].by.as_str()), (&pause("mn_4"), "ana"));
    assert_eq!(commands[0].reason.as_deref(), Some("human in aisle"));
    assert_eq!(TestConsole::runaway().press(": Enter").actions(), []);
}

#[test]
fn a_pending_stop_holds_up_quitting_and_can_be_abandoned() {
    let mut console = TestConsole::runaway();
    let command_id = console.press("H").commands().remove(0).1.command_id;
    console.press("q").shows("Quit with stops unanswered?").press("n x y");
    let abandon = LinkRequest::Abandon { command_id: command_id.clone() };
    assert_eq!(
        std::mem::take(&mut console.app.ui.effects),
        [ConsoleEffect::Send("dock".into(), abandon)]
    );
    console.update("dock", Update::Command { command_id, state: Delivery::Unknown });
    console.shows("NOT CONFIRMED by dock, so the robot may still be moving").press("q");
    assert_eq!(console.app.ui.effects, [ConsoleEffect::Quit]);
}

#[test]
fn a_stop_that_was_not_saved_says_so() {
    let mut console = TestConsole::runaway();
    let unsaved = Accepted { durable: Some(false), ..Accepted::changed(true) };
    console.press("H").answer(Delivery::Answered(Ok(unsaved)));
    console.shows("NOT SAVED");
}

#[test]
fn a_watcher_is_offered_no_command() {
    let mut console = TestConsole::runaway();
    let session = crate::protocol::rpc::Subscribed { role: Role::Watch, ..console.dock.session() };
    console.update("dock", Update::Connected(session));
    assert!(!console.screen().contains("H halt"));
    for keys in ["H", "p", "c", "e", "b", "o", "F9 F9"] {
        assert_eq!(console.press(keys).shows("may only watch dock").actions(), []);
    }
}

#[test]
fn a_runner_without_a_halt_points_to_cancel() {
    let mut console = TestConsole::empty();
    let mut connection = console.dock.until_backoff("mn_1", None).connection();
    let methods = vec!["mission/cancel".into()];
    connection[1] = Update::Connected(Subscribed { methods, ..console.dock.session() });
    console.connect("dock", connection);
    console.press("H").shows("dock cannot halt. c cancels its mission");
    assert_eq!(console.actions(), []);
}

#[test]
fn a_halt_names_the_runners_that_it_did_not_go_to() {
    let mut console = TestConsole::runaway();
    let mut yard = Script { mono_ms: console.dock.mono_ms, ..Script::dock() };
    let [added, _, synced] = yard.connection();
    let session = Subscribed { role: Role::Watch, ..yard.session() };
    console.connect("yard", [added.clone(), Update::Connected(session), synced]);
    console.update("lab", added);
    // The halt goes to `lab` too, because `lab` has not yet said which robots it has.
    assert_eq!(console.press("H").accept().len(), 2);
    console.shows("halt NOT SENT to yard (watch only)");
    console.then(|dock| dock.robot("amr", halted())).shows("SOME RUNNERS STILL TAKE WORK");
    assert_eq!(console.lacks("all work is refused").press("F9 F9").actions().len(), 2);
    console
        .shows("NOT HALTED (amr, arm): this client may only watch yard")
        .shows("no answer from dock, lab");
    TestConsole::runaway().press("F9 F9").lacks("NOT HALTED");
}

/// An operator's objective, which starts its rounds by itself. Its first round has failed.
fn own_objective(dock: &mut Script) -> &mut Script {
    let objective = json!({"id": "ob_1", "objective": "get the box", "phase": "active",
        "revision": 1, "maxRounds": 9, "roundsStarted": 1});
    dock.emit("objective_updated", json!({"objective": objective})).failing_mission("mn_1", Some(1))
}

#[test]
fn a_stop_between_two_rounds_of_an_objective_is_not_lost() {
    let objective_id = String::from("ob_1");
    let held = [Action::PauseObjective { objective_id: objective_id.clone() }];
    let ended = [Action::CancelObjective { objective_id }];
    for row in ["1", "1 *", "1 Enter", "2"] {
        assert_eq!(
            TestConsole::new(own_objective).press(row).shows("p pause").press("p").actions(),
            held
        );
        let mut console = TestConsole::new(own_objective);
        assert_eq!(console.press(row).press("c").shows("get the box").press("y").actions(), ended);
    }
    let mut console = TestConsole::new(|dock| own_objective(dock).start("other", None));
    console.press("2 * c").shows("get the box is between rounds, and goes on");
    assert_eq!(console.press("n p").actions(), [pause("other"), held[0].clone()]);
    let mut console = TestConsole::new(|dock| own_objective(dock).start("mn_2", Some(2)));
    assert_eq!(console.press("p").actions(), [pause("mn_2")]);
    let mut console =
        TestConsole::new(|dock| dock.budget("active", 1, 5).failing_mission("m", Some(1)));
    assert_eq!(console.press("p").shows("H halts amr").actions(), []);
}

#[test]
fn a_pause_promises_nothing_about_work_that_it_does_not_bind() {
    let mut console = TestConsole::new(|dock| {
        dock.start("m", None).control("m", json!({"paused": true})).result("m", 0, "paused", 0)
    });
    console.press("2").shows("nothing more goes to amr");
    console
        .connect("yard", Script::dock().start("other", None).dispatch("other", 0, 1).connection());
    console.lacks("nothing more goes").shows("OTHER WORK GOES ON on amr  H halts");
}

#[test]
fn an_objective_that_could_never_end_is_not_started() {
    let mut console = TestConsole::runaway();
    console.press("o Tab Tab").type_text("{{pik.outputs.held}}").press("Enter y");
    assert_eq!(console.shows("no step `pik`").actions(), []);
}
