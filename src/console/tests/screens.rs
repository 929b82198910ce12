//! Snapshots of each view, and what the screen says as the fleet changes.

use insta::assert_snapshot;
use proptest::prelude::*;

use super::*;
use crate::fleet::script::fetch_the_box;

#[test]
fn a_runaway_in_each_view() {
    let mut console = TestConsole::runaway();
    assert_snapshot!("fleet", console.worst_first().press("Home").screen());
    assert_snapshot!("missions", console.press("2 Down").screen());
    assert_snapshot!("objectives", console.press("3").screen());
    assert_snapshot!("help", console.press("?").screen());
    console.press("Esc 1").resize(160, 40);
    assert_snapshot!("fleet_wide", console.screen());
}

#[test]
fn with_no_runner_it_says_how_to_get_one() {
    assert_snapshot!("no_runner", TestConsole::empty().screen());
}

#[test]
fn a_runner_that_is_not_reached_says_why() {
    let mut console = TestConsole::empty();
    let outage = Outage { kind: OutageKind::Rejected, message: "the token is wrong".into() };
    console.update("yard", Update::Down(outage));
    console.shows("yard not reached").shows("yard: the token is wrong");
}

#[test]
fn a_pause_is_asked_then_accepted_then_in_effect() {
    let mut console = TestConsole::new(|dock| dock.start("m", None).dispatch("m", 0, 1).wait(3000));
    console.press("p").shows("pause asked").shows("PENDING").accept();
    console.then(|dock| dock.control("m", json!({"paused": true, "reason": "human in aisle"})));
    console.shows("pausing, STILL MOVING").shows("H halts");
    console.then(|dock| dock.wait(1000).result("m", 0, "ok", 4000).result("m", 1, "paused", 0));
    assert_snapshot!("paused", console.then(|dock| dock.wait(5000)).screen());
}

#[test]
fn a_halted_robot_shows_its_direct_call_and_what_was_sent() {
    let mut console = TestConsole::new(|dock| {
        dock.call("c1", "ros2_action_goal", "amr").wait(8000).robot("amr", halted());
        let stop = json!({"robot_id": "amr", "ok": true, "detail": "zero sent to /amr/cmd_vel"});
        dock.emit("stop_sent", stop).reply("c1", "aborted by a halt", false);
        dock.call("c2", "ros2_publish", "amr").reply("c2", "amr is halted", true).wait(1000);
        dock.call("c3", "ros2_publish", "amr").reply("c3", "amr is halted", true);
        dock.emit("teleported", json!({}))
    });
    assert_snapshot!("halted", console.screen());
    assert_snapshot!("log", console.press("5").screen());
}

#[test]
fn runners_that_cannot_be_trusted_say_so() {
    let mut console = TestConsole::runaway();
    console.update("dock", heartbeat(console.dock.mono_ms, 4000));
    console.shows("dock 4s behind").dock.wait(12_000);
    assert_snapshot!("stale", console.screen());
    console.then(|dock| dock.emit("runner_updated", json!({"state": "not_supervised"})));
    console.shows("dock NOT SUPERVISED").exit("dock");
    console.shows("dock has exited: nothing can be stopped through it");
}

#[test]
fn the_inspector_resolves_templates_and_folds_outputs() {
    let mut console = TestConsole::new(|dock| {
        dock.until_backoff("m", None).dispatch("m", 1, 2).result("m", 1, "ok", 1000);
        dock.dispatch("m", 2, 1).wait(4000).result("m", 2, "ok", 4000).finish("m", "ok")
    });
    console.shows("x {{shelf.outputs.reached_x}} → 4").shows("+ pose");
    assert_snapshot!("inspector", console.press("Enter Enter Down Down Down Down Enter").screen());
}

#[test]
fn a_mission_stays_in_view_while_the_agent_starts_others() {
    let next_round = |dock: &mut Script| {
        dock.finish("mn_4", "error").start("mn_5", Some(5));
    };
    for keys in ["Enter", "2"] {
        let mut console = TestConsole::runaway();
        next_round(&mut console.press(keys).dock);
        console.then(|dock| dock).shows("mn_4");
    }
}

#[test]
fn the_timeline_pans_into_the_past_and_asks_for_it() {
    let mut console = TestConsole::runaway();
    let present = console.screen();
    console.press("Left").shows("PAST 14:13:").press("0 - +");
    assert_eq!(console.screen(), present);

    console.update("dock", Update::Past { events: Vec::new(), more: true });
    let more = ConsoleEffect::Send("dock".into(), LinkRequest::LoadPast { pages: 1 });
    assert_eq!(console.press("Left").app.ui.effects.iter().filter(|e| **e == more).count(), 1);
}

#[test]
fn attention_is_jumped_to_acknowledged_and_rung_once() {
    let mut console = TestConsole::runaway();
    assert_eq!(
        console.app.ui.effects.iter().filter(|effect| **effect == ConsoleEffect::Bell).count(),
        1
    );
    console.shows("Inbox (1)").press("a").shows("OBJECTIVE");
    console.press("A").lacks("Inbox (").shows("acknowledged: arm: agent budget: same failure");
}

#[test]
fn the_log_calls_work_by_its_name_and_still_finds_its_id() {
    let mut console = TestConsole::runaway();
    console.then(|dock| dock.command("c1", "mission/pause", "mn_4"));
    console.then(|dock| dock.command("c2", "objective/pause", "ob_1"));
    console.then(|dock| dock.command("c3", "mission/pause", "mn_unheard"));
    console
        .then(|dock| dock.wait(10_000))
        .press("5")
        .shows(r#"pause "agent budget" by bo"#)
        .shows("pause mn_unheard by");
    console.press("/").type_text("mn_4").shows(r#"pause "fetch the box" by bo (spill)"#);
}

#[test]
fn a_resume_says_what_it_leaves_stopped() {
    let mut console = TestConsole::runaway();
    console.then(|dock| dock.control("mn_4", json!({"paused": true})).budget("paused", 4, 5));
    console
        .then(|dock| dock.robot("amr", halted()))
        .press("r")
        .shows("Still halted: amr. R releases");
    console.shows("Still stopped: agent budget. r again resumes").press("y").accept();
    console.then(|dock| dock.control("mn_4", json!({}))).press("r").shows("Resume this objective?");
    console.lacks("Still stopped");
}

#[test]
fn a_release_shows_the_whole_reason_for_the_halt() {
    let reason = "mn_564e10cdc71c ended while paused by operator@field-2: a ladder is in aisle 4";
    let mut console = TestConsole::new(|dock| {
        dock.robot("amr", json!({"halted": {"by": "ana", "reason": reason}}))
    });
    console.press("R").shows("ladder is in aisle 4");
}

#[test]
fn resume_is_offered_only_for_an_objective_that_is_stopped() {
    let mut console = TestConsole::runaway();
    console
        .press("3")
        .lacks("r resume")
        .shows("r raise budget")
        .press("r")
        .shows("Raise the budget?");
    console.press("n").then(|dock| dock.budget("paused", 4, 5)).shows("r resume  ");
    console.then(|dock| dock.budget("complete", 4, 5)).lacks("r resume").lacks("r raise budget");
}

#[test]
fn an_idle_screen_does_not_change() {
    let mut console = TestConsole::new(|dock| dock.failing_mission("m", None).wait(30_000));
    let before = console.screen();
    assert_eq!(console.then(|dock| dock.wait(9_000)).screen(), before);
}

fn hostile() -> TestConsole {
    let nasty = format!("\u{1b}[2J\u{202e}機械e\u{301}\n{}", "x".repeat(20_000));
    let mut console = TestConsole::runaway();
    console.then(|dock| {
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
    console
}

#[test]
fn no_size_panics() {
    let views = [
        "",
        "Enter Enter",
        "2",
        "3",
        "4",
        "5",
        "6",
        "7",
        "8",
        "n",
        "n Enter",
        "i",
        "? Tab",
        "- - - -",
        "[",
        "[ 2 Enter",
    ];
    for keys in views.into_iter().chain(["?", ":", "/", "c Tab", "e", "e Ctrl-S", "b", "2 d"]) {
        let mut console = TestConsole::runaway();
        let rerun = json!({"mission_id": "again", "mission": fetch_the_box(), "rerun_of": "mn_3"});
        console.then(|dock| dock.emit("mission_started", rerun));
        console.press(keys);
        for width in [1, 2, 3, 4, 5, 7, 12, 30, 61, 130] {
            for height in [1, 2, 3, 4, 5, 6, 8, 13, 40] {
                let screen = console.resize(width, height).screen();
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
        let names = Vec::from_iter(Settings::default().keys.bindings().flat_map(|binding| binding.keys).chain(&["y"]));
        let mut console = hostile();
        console.resize(width, height);
        for pick in keys {
            let screen = console.press(names[pick.index(names.len())]).screen();
            prop_assert!(!screen.contains(|c| c != '\n' && crate::text::is_unsafe_to_print(c)), "{screen}");
        }
    }
}

#[test]
fn lanes_are_filtered_by_the_state_of_their_missions() {
    let mut console = TestConsole::new(|dock| dock.robot("scout", json!({})).start("m", None));
    console.then(|dock| dock.dispatch("m", 0, 1)).press("/").type_text("running");
    console.shows("fetch the box, step 1/3").lacks("scout");
}

#[test]
fn attention_names_the_objective_the_canceller_and_the_runners() {
    let mut console = TestConsole::runaway();
    console.shows("! arm: agent budget: same failure 3 times");
    let block = json!({"code": "external", "message": "cancelled by bo"});
    let objective = json!({"id": "ob_1", "objective": "agent budget", "phase": "blocked",
        "revision": 999, "maxRounds": 5, "roundsStarted": 4, "blockedReason": block});
    console.then(|dock| dock.emit("objective_updated", json!({"objective": objective})));
    console.shows("! arm: agent budget is blocked at 4/5: cancelled by bo");
    console.shows("objective blocked (cancelled by bo)");
    console.connect("yard", Script::dock().until_backoff("other", None).connection());
    console.shows("! 2 missions are on arm at once, from dock and yard");
}

#[test]
fn escape_from_an_objectives_rounds_returns_to_it() {
    let mut console = TestConsole::runaway();
    console
        .press("3 Enter")
        .shows("/ob_1")
        .press("Esc")
        .shows("OBJECTIVE")
        .press("2")
        .lacks("/ob_1");
    console.press("/").type_text("box").press("Enter Esc").shows("MISSION");
}

#[test]
fn what_another_console_stops_or_frees_is_told_in_any_view_or_dialog() {
    let mut console = TestConsole::runaway();
    console.then(|dock| dock.command("c1", "robot/halt", "arm"));
    console.shows("elsewhere: halt arm by bo (spill): accepted").press("3 r");
    console.then(|dock| dock.command("c2", "objective/cancel", "ob_1"));
    console.shows(r#"elsewhere: cancel "agent budget" by bo"#).press("n t");
    console.then(|dock| dock.command("c3", "robot/release", "arm")).shows("release arm by bo");
    console.press("0").then(|dock| dock.wait(10_000)).lacks("elsewhere");
}

#[test]
fn its_own_commands_and_others_runs_are_no_news() {
    let mut console = TestConsole::runaway();
    let own = console.press("H").accept().remove(0).command_id;
    console.then(|dock| dock.command(&own, "robot/halt", "amr")).lacks("elsewhere");
    console.then(|dock| dock.command("c1", "mission/run", "mn_4")).lacks("elsewhere");
}
