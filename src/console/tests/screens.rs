use insta::assert_snapshot;
use proptest::prelude::*;

use super::*;
use crate::{console::keymap::BINDINGS, fleet::script::fetch_the_box};

#[test]
fn a_runaway_in_each_view() {
    let mut desk = Desk::runaway();
    assert_snapshot!("fleet", desk.screen());
    assert_snapshot!("missions", desk.press("2 Down").screen());
    assert_snapshot!("objectives", desk.press("3").screen());
    assert_snapshot!("help", desk.press("?").screen());
    desk.press("Esc 1").resize(140, 36);
    assert_snapshot!("fleet_wide", desk.screen());
}

#[test]
fn with_no_runner_it_says_how_to_get_one() {
    assert_snapshot!("no_runner", Desk::empty().screen());
}

#[test]
fn a_runner_that_is_not_reached_says_why() {
    let mut desk = Desk::empty();
    let outage = Outage { kind: OutageKind::Rejected, message: "the token is wrong".into() };
    desk.update("yard", Update::Down(outage));
    desk.shows("yard not reached").shows("yard: the token is wrong");
}

#[test]
fn a_pause_is_asked_then_accepted_then_in_effect() {
    let mut desk = Desk::new(|dock| dock.start("m", None).dispatch("m", 0, 1).wait(3000));
    desk.press("p").shows("pause asked").shows("PENDING").accept();
    desk.then(|dock| dock.control("m", json!({"paused": true, "reason": "human in aisle"})));
    desk.shows("pausing, STILL MOVING").shows("H halts");
    desk.then(|dock| dock.wait(1000).result("m", 0, "ok", 4000).result("m", 1, "paused", 0));
    assert_snapshot!("paused", desk.then(|dock| dock.wait(5000)).screen());
}

#[test]
fn a_halted_robot_shows_its_direct_call_and_what_was_sent() {
    let mut desk = Desk::new(|dock| {
        dock.call("c1", "ros2_action_goal", "amr").wait(8000).robot("amr", halted());
        let stop = json!({"robot_id": "amr", "ok": true, "detail": "zero sent to /amr/cmd_vel"});
        dock.emit("stop_sent", stop).reply("c1", "aborted by a halt", false);
        dock.call("c2", "ros2_publish", "amr").reply("c2", "amr is halted", true).wait(1000);
        dock.call("c3", "ros2_publish", "amr").reply("c3", "amr is halted", true);
        dock.emit("teleported", json!({}))
    });
    assert_snapshot!("halted", desk.screen());
    assert_snapshot!("log", desk.press("5").screen());
}

#[test]
fn runners_that_cannot_be_trusted_say_so() {
    let mut desk = Desk::runaway();
    desk.update("dock", heartbeat(desk.dock.mono_ms, 4000));
    desk.shows("dock 4s behind").dock.wait(12_000);
    assert_snapshot!("stale", desk.screen());
    desk.then(|dock| dock.emit("runner_updated", json!({"state": "not_supervised"})));
    desk.shows("dock NOT SUPERVISED").exit("dock");
    desk.shows("dock has exited: nothing can be stopped through it");
}

#[test]
fn the_inspector_resolves_templates_and_folds_outputs() {
    let mut desk = Desk::new(|dock| {
        dock.until_backoff("m", None).dispatch("m", 1, 2).result("m", 1, "ok", 1000);
        dock.dispatch("m", 2, 1).wait(4000).result("m", 2, "ok", 4000).finish("m", "ok")
    });
    desk.shows("x {{shelf.outputs.reached_x}} → 4").shows("+ pose");
    assert_snapshot!("inspector", desk.press("Enter Enter Down Down Down Down Enter").screen());
}

#[test]
fn a_mission_stays_in_view_while_the_agent_starts_others() {
    let next_round = |dock: &mut Script| {
        dock.finish("mn_4", "error").start("mn_5", Some(5));
    };
    for keys in ["Enter", "2"] {
        let mut desk = Desk::runaway();
        next_round(&mut desk.press(keys).dock);
        desk.then(|dock| dock).shows("mn_4");
    }
}

#[test]
fn the_timeline_pans_into_the_past_and_asks_for_it() {
    let mut desk = Desk::runaway();
    let present = desk.screen();
    desk.press("Left").shows("PAST 14:13:").press("0 - +");
    assert_eq!(desk.screen(), present);

    // The last two of the pages that load in the background.
    desk.update("dock", Update::Past { events: Vec::new(), more: true });
    desk.update("dock", Update::Past { events: Vec::new(), more: true });
    let more = ConsoleEffect::Send("dock".into(), LinkRequest::LoadPast { pages: 1 });
    assert_eq!(desk.press("Left").app.effects.iter().filter(|e| **e == more).count(), 1);
}

#[test]
fn attention_is_jumped_to_acknowledged_and_rung_once() {
    let mut desk = Desk::runaway();
    assert_eq!(desk.app.effects.iter().filter(|effect| **effect == ConsoleEffect::Bell).count(), 1);
    desk.shows("3 need attention").press("a").shows("OBJECTIVE").press("a a").shows("mn_3");
    desk.press("A").shows("2 need attention").shows("acknowledged: fetch the box failed 3 times");
}

#[test]
fn the_log_calls_work_by_its_name_and_still_finds_its_id() {
    let mut desk = Desk::runaway();
    desk.then(|dock| dock.command("c1", "mission/pause", "mn_4"));
    desk.then(|dock| dock.command("c2", "objective/pause", "ob_1"));
    desk.then(|dock| dock.command("c3", "mission/pause", "mn_unheard"));
    desk.then(|dock| dock.wait(10_000))
        .press("5")
        .shows(r#"objective/pause "agent budget" by bo"#)
        .shows("pause mn_unheard by");
    desk.press("/").type_text("mn_4").shows(r#"mission/pause "fetch the box" by bo (spill)"#);
}

#[test]
fn a_resume_says_what_it_leaves_stopped() {
    let mut desk = Desk::runaway();
    desk.then(|dock| dock.control("mn_4", json!({"paused": true})).budget("paused", 4, 5));
    desk.then(|dock| dock.robot("amr", halted())).press("r").shows("Still halted: amr. R releases");
    desk.shows("Still stopped: agent budget. r again resumes").press("y").accept();
    desk.then(|dock| dock.control("mn_4", json!({}))).press("r").shows("Resume this budget?");
    desk.lacks("Still stopped");
}

#[test]
fn a_release_shows_the_whole_reason_for_the_halt() {
    let reason = "mn_564e10cdc71c ended while paused by operator@field-2: a ladder is in aisle 4";
    let mut desk =
        Desk::new(|dock| dock.robot("amr", json!({"halted": {"by": "ana", "reason": reason}})));
    desk.press("R").shows("ladder is in aisle 4");
}

#[test]
fn resume_is_offered_only_for_an_objective_that_is_stopped() {
    let mut desk = Desk::runaway();
    desk.press("3").lacks("r resume").shows("r raise budget").press("r").shows("Raise the budget?");
    desk.press("n").then(|dock| dock.budget("paused", 4, 5)).shows("r resume  ");
    desk.then(|dock| dock.budget("complete", 4, 5)).lacks("r resume").lacks("r raise budget");
}

#[test]
fn an_idle_screen_does_not_change() {
    let mut desk = Desk::new(|dock| dock.failing_mission("m", None).wait(30_000));
    let before = desk.screen();
    assert_eq!(desk.then(|dock| dock.wait(9_000)).screen(), before);
}

fn hostile() -> Desk {
    let nasty = format!("\u{1b}[2J\u{202e}機械e\u{301}\n{}", "x".repeat(20_000));
    let mut desk = Desk::runaway();
    desk.then(|dock| {
        let step = json!({"id": nasty, "capability": nasty, "inputs": {&nasty: nasty}});
        let mission =
            json!({"name": nasty, "goal": nasty, "robot_id": "\u{1b}機", "steps": [step]});
        dock.robot("\u{1b}機", halted());
        dock.emit("mission_started", json!({"mission_id": "odd", "mission": mission}));
        dock.emit(
            "step_started",
            json!({"mission_id": "odd", "step_index": 1e15, "attempt": 1e15}),
        );
        dock.emit("notice", json!({"level": "alert", "message": nasty})).budget("paused", 9, 0)
    });
    desk
}

#[test]
fn no_size_panics() {
    let views = ["", "Enter Enter", "2", "3", "4", "5", "[", "[ 2 Enter"];
    for keys in views.into_iter().chain(["?", ":", "/", "c Tab", "e", "e Ctrl-S", "b", "2 d"]) {
        let mut desk = Desk::runaway();
        let rerun = json!({"mission_id": "again", "mission": fetch_the_box(), "rerun_of": "mn_3"});
        desk.then(|dock| dock.emit("mission_started", rerun));
        desk.press(keys);
        for width in [1, 2, 3, 4, 5, 7, 12, 30, 61, 130] {
            for height in [1, 2, 3, 4, 5, 6, 8, 13, 40] {
                let screen = desk.resize(width, height).screen();
                assert_eq!(screen.split('\n').count(), usize::from(height));
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(30))]

    #[test]
    fn any_keys_at_any_size_leave_outside_text_inert(
        keys in proptest::collection::vec(any::<proptest::sample::Index>(), 1..25),
        (width, height) in (1..150_u16, 1..45_u16),
    ) {
        let names = Vec::from_iter(BINDINGS.iter().flat_map(|binding| binding.keys).chain(&["y"]));
        let mut desk = hostile();
        desk.resize(width, height);
        for pick in keys {
            let screen = desk.press(names[pick.index(names.len())]).screen();
            prop_assert!(!screen.contains(|c| c != '\n' && crate::text::is_unsafe_to_print(c)), "{screen}");
        }
    }
}

#[test]
fn lanes_are_filtered_by_the_state_of_their_missions() {
    let mut desk = Desk::new(|dock| dock.robot("scout", json!({})).start("m", None));
    desk.then(|dock| dock.dispatch("m", 0, 1)).press("/").type_text("running");
    desk.shows("1/3 fetch the box").lacks("scout");
}

#[test]
fn attention_names_the_objective_the_canceller_and_the_runners() {
    let mut desk = Desk::runaway();
    desk.shows("! agent budget: same failure 3 times");
    let block = json!({"code": "external", "message": "cancelled by bo"});
    let objective = json!({"id": "ob_1", "objective": "agent budget", "phase": "blocked",
        "revision": 999, "maxRounds": 5, "roundsStarted": 4, "blockedReason": block});
    desk.then(|dock| dock.emit("objective_updated", json!({"objective": objective})));
    desk.shows("! agent budget is blocked at 4/5: cancelled by bo");
    desk.shows("budget blocked (cancelled by bo)");
    desk.connect("yard", Script::dock().until_backoff("other", None).connection());
    desk.shows("! 2 missions are on arm at once, from dock and yard");
}

#[test]
fn escape_from_an_objectives_rounds_returns_to_it() {
    let mut desk = Desk::runaway();
    desk.press("3 Enter").shows("/ob_1").press("Esc").shows("OBJECTIVE").press("2").lacks("/ob_1");
    desk.press("/").type_text("box").press("Enter Esc").shows("MISSION");
}

#[test]
fn what_another_console_stops_or_frees_is_told_in_any_view_or_dialog() {
    let mut desk = Desk::runaway();
    desk.then(|dock| dock.command("c1", "robot/halt", "arm"));
    desk.shows("elsewhere: robot/halt arm by bo (spill): accepted").press("3 r");
    desk.then(|dock| dock.command("c2", "objective/cancel", "ob_1"));
    desk.shows(r#"elsewhere: objective/cancel "agent budget" by bo"#).press("n t");
    desk.then(|dock| dock.command("c3", "robot/release", "arm")).shows("robot/release arm by bo");
    desk.press("0").then(|dock| dock.wait(10_000)).lacks("elsewhere");
}

#[test]
fn its_own_commands_and_others_runs_are_no_news() {
    let mut desk = Desk::runaway();
    let own = desk.press("H").accept().remove(0).command_id;
    desk.then(|dock| dock.command(&own, "robot/halt", "amr")).lacks("elsewhere");
    desk.then(|dock| dock.command("c1", "mission/run", "mn_4")).lacks("elsewhere");
}
