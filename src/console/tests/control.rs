use insta::assert_snapshot;

use super::*;
use crate::protocol::{
    RefusalCode,
    rpc::{Role, Subscribed},
};

fn pause(mission: &str) -> Action {
    Action::PauseMission { mission_id: mission.into() }
}

/// A second agent window, with the same robots and budget.
fn second_window(desk: &mut Desk) {
    let mut second = Script { seq: 500, mono_ms: desk.dock.mono_ms, ..Script::dock() };
    desk.connect("dock-2", second.robot("amr", halted()).budget("active", 4, 5).connection());
}

#[test]
fn stops_need_no_dialog_and_are_safe_to_repeat() {
    let mut desk = Desk::runaway();
    assert_eq!(desk.press("p p H H h").actions(), [pause("mn_4"), halt("amr")]);
    desk.shows("H halts");
}

#[test]
fn between_rounds_pause_and_cancel_point_to_halt() {
    let mut desk = Desk::new(|dock| dock.failing_mission("m", None));
    for key in ["p", "c"] {
        assert_eq!(desk.press(key).shows("H halts amr").actions(), []);
    }
}

#[test]
fn f9_twice_halts_every_robot_from_inside_any_overlay() {
    for opening in ["", "e", "e Ctrl-S", "c Tab", ":", "/", "?"] {
        let mut desk = Desk::runaway();
        assert_eq!(desk.press(opening).press("F9").shows("F9 again").actions(), []);
        assert_eq!(desk.press("F9").actions(), [halt_fleet()]);
    }
    assert_eq!(Desk::runaway().press("F9 j F9").actions(), []);
}

#[test]
fn typed_and_pasted_text_never_commands() {
    for opening in ["", "e", "c", "c Tab", ":", "/"] {
        let mut desk = Desk::runaway();
        assert_eq!(desk.press(opening).input(Event::Paste("halt\ry\nHp\r".into())).actions(), []);
    }
    for opening in ["e", "c Tab", ":", "/"] {
        assert_eq!(Desk::runaway().press(opening).type_text("Hypq").actions(), []);
    }
}

#[test]
fn a_dialog_defaults_to_no_and_can_halt_too() {
    let mut desk = Desk::runaway();
    assert_snapshot!("cancel", desk.press("c").screen());
    assert_eq!(desk.press("Enter").actions(), []);
    let orders = desk.press("c Tab").type_text("wet floor").press("Enter H").accept();
    assert!(orders.iter().all(|order| order.reason.as_deref() == Some("wet floor")));
    let cancel = Action::CancelMission { mission_id: "mn_4".into() };
    assert_eq!(
        Vec::from_iter(orders.into_iter().map(|o| o.action)),
        [cancel, halt("amr"), halt("arm")]
    );
}

#[test]
fn a_cancel_whose_round_has_ended_pauses_the_budget_and_spares_the_next_round() {
    let mut desk = Desk::runaway();
    desk.press("c").then(|dock| dock.finish("mn_4", "error").start("mn_5", Some(5)));
    assert_eq!(desk.press("y").actions(), [Action::PauseObjective { objective_id: "ob_1".into() }]);
}

#[test]
fn a_start_carries_what_was_seen_when_its_dialog_opened() {
    let mut desk = Desk::runaway();
    desk.then(|dock| dock.control("mn_4", json!({"paused": true})).result("mn_4", 1, "paused", 0));
    let seen = desk.dock.seq;
    desk.press("r").then(|dock| dock.control("mn_4", json!({"paused": true})));
    let refusal = RefusalCode::Stale.because("someone paused it again");
    let orders = desk.press("y").answer(Delivery::Answered(Err(refusal)));
    assert_eq!(orders[0].seen.as_ref().unwrap().seq, seen);
    desk.shows("refused by dock: someone paused it again");
}

#[test]
fn a_spent_budget_is_raised_from_the_lane() {
    let mut desk = Desk::new(|dock| {
        dock.failing_mission("m", Some(5)).budget("blocked", 5, 5).reply("c", "no rounds", true)
    });
    desk.shows("agent refused: budget of 5 rounds spent  r raises the budget");
    assert_snapshot!("raise_cap", desk.press("r").screen());
    assert_eq!(desk.press("5 y").shows("the budget must be 6 or more").actions(), []);
    let raise = Action::ResumeObjective { objective_id: "ob_1".into(), max_rounds: Some(50) };
    assert_eq!(desk.press("0 y").actions(), [raise]);
}

#[test]
fn budgets_and_objectives_are_created() {
    let mut desk = Desk::runaway();
    let actions = desk.press("b 9 y o y").actions();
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
    let mut desk = Desk::runaway();
    second_window(&mut desk);
    assert_eq!(desk.app.list().rows.len(), 2);
    for keys in ["H", "R y", "3 p"] {
        let orders = desk.press(keys).orders();
        let [(first, one), (second, other)] = &orders[..] else { panic!("{orders:?}") };
        assert_ne!(first, second);
        assert_eq!(one.command_id, other.command_id);
        assert_eq!(one.seen != other.seen, keys == "R y");
    }
    desk.exit("dock-2");
    assert_eq!(desk.press("1 R").shows("nothing here is halted").actions(), []);
}

#[test]
fn marks_and_the_filter_choose_several_targets() {
    let mut desk = Desk::runaway();
    desk.then(|dock| dock.robot("scout", json!({})));
    desk.press("/").type_text("fetch").press("Enter *").shows("2 marked");
    assert_eq!(desk.press("H").actions(), [halt("amr"), halt("arm")]);
    assert_eq!(desk.press("Esc Esc End H").actions(), [halt("scout")]);
}

#[test]
fn the_palette_takes_a_reason() {
    let orders = Desk::runaway().type_text(":pause human in aisle").press("Enter").accept();
    assert_eq!((&orders[0].action, orders[0].by.as_str()), (&pause("mn_4"), "ana"));
    assert_eq!(orders[0].reason.as_deref(), Some("human in aisle"));
    assert_eq!(Desk::runaway().press(": Enter").actions(), []);
}

#[test]
fn a_pending_stop_holds_up_quitting_and_can_be_abandoned() {
    let mut desk = Desk::runaway();
    let command_id = desk.press("H").orders().remove(0).1.command_id;
    desk.press("q").shows("Quit with stops unanswered?").press("n x y");
    let abandon = LinkRequest::Abandon { command_id: command_id.clone() };
    assert_eq!(
        std::mem::take(&mut desk.app.effects),
        [ConsoleEffect::Send("dock".into(), abandon)]
    );
    desk.update("dock", Update::Command { command_id, state: Delivery::Unknown });
    desk.shows("NOT CONFIRMED by dock, so the robot may still be moving").press("q");
    assert_eq!(desk.app.effects, [ConsoleEffect::Quit]);
}

#[test]
fn a_stop_that_was_not_saved_says_so() {
    let mut desk = Desk::runaway();
    let unsaved = Accepted { durable: Some(false), ..Accepted::changed(true) };
    desk.press("H").answer(Delivery::Answered(Ok(unsaved)));
    desk.shows("NOT SAVED");
}

#[test]
fn a_watcher_is_offered_no_command() {
    let mut desk = Desk::runaway();
    let session = crate::protocol::rpc::Subscribed { role: Role::Watch, ..desk.dock.session() };
    desk.update("dock", Update::Connected(session));
    assert!(!desk.screen().contains("H halt"));
    for keys in ["H", "p", "c", "e", "b", "o", "F9 F9"] {
        assert_eq!(desk.press(keys).shows("may only watch dock").actions(), []);
    }
}

#[test]
fn a_runner_without_a_halt_points_to_cancel() {
    let mut desk = Desk::empty();
    let mut connection = desk.dock.until_backoff("mn_1", None).connection();
    let methods = vec!["mission/cancel".into()];
    connection[1] = Update::Connected(Subscribed { methods, ..desk.dock.session() });
    desk.connect("dock", connection);
    desk.press("H").shows("dock cannot halt. c cancels its mission");
    assert_eq!(desk.actions(), []);
}

#[test]
fn a_halt_names_the_runners_that_it_did_not_go_to() {
    let mut desk = Desk::runaway();
    let mut yard = Script { mono_ms: desk.dock.mono_ms, ..Script::dock() };
    let [added, _, synced] = yard.connection();
    let session = Subscribed { role: Role::Watch, ..yard.session() };
    desk.connect("yard", [added.clone(), Update::Connected(session), synced]);
    desk.update("lab", added);
    // It goes to `lab` too, which has not said which robots it has.
    assert_eq!(desk.press("H").accept().len(), 2);
    desk.shows("halt NOT SENT to yard (watch only)");
    desk.then(|dock| dock.robot("amr", halted())).shows("SOME RUNNERS STILL TAKE WORK");
    assert_eq!(desk.lacks("all work is refused").press("F9 F9").actions().len(), 2);
    desk.shows("NOT HALTED (amr, arm): this client may only watch yard")
        .shows("no answer from dock, lab");
    Desk::runaway().press("F9 F9").lacks("NOT HALTED");
}

/// An operator's objective, which starts its rounds by itself. Its first has failed.
fn pursuit(dock: &mut Script) -> &mut Script {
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
        assert_eq!(Desk::new(pursuit).press(row).shows("p pause").press("p").actions(), held);
        let mut desk = Desk::new(pursuit);
        assert_eq!(desk.press(row).press("c").shows("get the box").press("y").actions(), ended);
    }
    let mut desk = Desk::new(|dock| pursuit(dock).start("other", None));
    desk.press("2 * c").shows("get the box is between rounds, and goes on");
    assert_eq!(desk.press("n p").actions(), [pause("other"), held[0].clone()]);
    let mut desk = Desk::new(|dock| pursuit(dock).start("mn_2", Some(2)));
    assert_eq!(desk.press("p").actions(), [pause("mn_2")]);
    let mut desk = Desk::new(|dock| dock.budget("active", 1, 5).failing_mission("m", Some(1)));
    assert_eq!(desk.press("p").shows("H halts amr").actions(), []);
}

#[test]
fn a_pause_promises_nothing_about_work_that_it_does_not_bind() {
    let mut desk = Desk::new(|dock| {
        dock.start("m", None).control("m", json!({"paused": true})).result("m", 0, "paused", 0)
    });
    desk.press("2").shows("nothing more goes to amr");
    desk.connect("yard", Script::dock().start("other", None).dispatch("other", 0, 1).connection());
    desk.lacks("nothing more goes").shows("OTHER WORK GOES ON on amr  H halts");
}

#[test]
fn an_objective_that_could_never_end_is_not_started() {
    let mut desk = Desk::runaway();
    desk.press("o Tab Tab").type_text("{{pik.outputs.held}}").press("Enter y");
    assert_eq!(desk.shows("no step `pik`").actions(), []);
}
