//! The Agents view, and plans and sessions from followed logs.

use insta::assert_snapshot;

use super::*;
use crate::fleet::script::fetch_the_box;
use crate::protocol::rpc::Traits;

/// A result with no call, a finished turn, and a second turn whose mission is about to retry a
/// pick.
fn two_turns(dock: &mut Script) -> &mut Script {
    let (none, id) = (|| json!({}), |id| json!({"toolCallId": id}));
    let usage = json!({"input_tokens": 1200, "output_tokens": 80, "cost_millicents": 480});
    dock.agent("tool_result", "left over", none()).agent("turn_started", "Look around", none());
    dock.agent("tool_use", json!({"tool": "camera", "args": {"robot": "amr"}}), id("c1")).wait(400);
    dock.agent("tool_result", json!({"is_ok": false, "content": "lens covered"}), id("c1"));
    dock.agent("usage", &usage, none()).agent("error", "model overloaded", none()).wait(1000);
    dock.agent("turn_started", "Fetch the box", none()).agent("text", "On my way.", none());
    let run = json!({"tool": "run_mission", "args": {"mission": fetch_the_box()}});
    dock.agent("usage", &usage, none()).agent("tool_use", run, id("c2"));
    dock.until_backoff("mn_1", None)
}

#[test]
fn a_session_shows_turns_text_calls_errors_and_cost() {
    let mut console = TestConsole::new(two_turns);
    assert_snapshot!("story", console.press("4").screen());
    assert_snapshot!("call", console.press("Enter").screen());
    assert_snapshot!("wide", console.resize(150, 24).press("g j j").screen());
}

#[test]
fn a_call_leads_to_its_mission_and_the_place_is_kept() {
    let mut console = TestConsole::new(two_turns);
    console
        .press("4 Enter")
        .then(|dock| dock.start("later", Some(2)).agent("text", "Hm.", json!({})));
    console.then(|dock| dock.agent("tool_result", "mission_id: mn_1", json!({"toolCallId": "c2"})));
    for keys in ["m", "4 Enter Enter"] {
        console.press(keys).shows("MISSION").shows("4 goes back").press("y").shows("sent mn_1");
    }
    console.press("4 Esc k m").shows("there is no mission here");
    console.press("Esc").lacks("the agent said").press("Esc").shows("ROBOT");
}

#[test]
fn stops_act_on_what_the_agent_is_running() {
    let mut console = TestConsole::new(two_turns);
    let pause = Action::PauseMission { mission_id: "mn_1".into() };
    assert_eq!(console.press("4 Enter g p").actions(), [pause]);
    assert_eq!(console.press("H").actions(), [halt("amr"), halt("arm")]);
    let mut direct =
        TestConsole::new(|dock| dock.call("c", "ros2_publish", "arm").reply("c", "", false));
    assert_eq!(direct.press("4 H").shows("no tokens reported").actions(), [halt("arm")]);
}

#[test]
fn a_long_result_scrolls_to_its_end_and_stays_inert() {
    let text = String::from_iter((1..=60).map(|line| format!("row {line}\u{1b}[2J\n")));
    let mut console = TestConsole::new(|dock| dock.agent("tool_result", text, json!({})));
    console.press("4 Enter Enter").lacks("row 60").press("G").shows("row 60�[2J");
    console.press("k k").lacks("row 60").shows("row 59");
}

#[test]
fn nothing_is_said_to_run_on_a_runner_that_exited() {
    let mut console = TestConsole::new(two_turns);
    console.exit("dock");
    console.press("4").shows("? turn unknown").shows("no result was seen").lacks("►");
}

#[test]
fn totals_say_when_history_is_missing_and_ask_for_it() {
    let mut console = TestConsole::new(two_turns);
    console.update("dock", Update::Past { events: Vec::new(), more: true });
    console.press("4").shows("at least 2.4k in").shows("$0.0096+");
    console.then(|dock| (0..60).fold(dock, |dock, line| dock.agent("system", line, json!({}))));
    for low_bandwidth in [false, true] {
        console.app.ui.settings.low_bandwidth = low_bandwidth;
        console.app.ui.effects.clear();
        (0..3)
            .for_each(|_| console.update("dock", Update::Past { events: Vec::new(), more: true }));
        let asks = ConsoleEffect::Send("dock".into(), LinkRequest::LoadPast { pages: 1 });
        assert_eq!(console.app.ui.effects.contains(&asks), !low_bandwidth);
    }
}

#[test]
fn the_past_has_the_story_and_the_plan_as_they_stood() {
    let mut console = TestConsole::file(|dock| two_turns(dock).survey("p1"));
    console.press("4 } [").shows("model overloaded").lacks("On my way").shows("$0.0048");
    console.press("[").shows("lens covered").lacks("overloaded");
    console.press("} , , 2 /").type_text("survey").press("Enter").shows("running step 2/3");
}

#[test]
fn a_plan_has_a_lane_and_shows_its_delegation() {
    let mut console = TestConsole::new(|dock| {
        dock.survey("p1").plan("p1", "completed", json!({})).wait(1000);
        dock.plan("p1", "step_started", json!({"ordinal": 3})).survey("p2")
    });
    assert_snapshot!("plan_lane", console.press("G").screen());
    assert_snapshot!("plan", console.press("2 j Enter g j").screen());
    for keys in ["1 p", "c", "H", "e", "2 g p"] {
        assert_eq!(console.press(keys).shows("reins only watches").actions(), []);
    }
    assert_eq!(console.press("F9 F9").actions(), [halt_fleet()]);
}

#[test]
fn the_plans_of_a_goal_are_listed_together() {
    let mut console = TestConsole::new(|dock| {
        for (title, goal) in [("one", "odd"), ("two", "even"), ("three", "odd")] {
            dock.wait(1000).plan(title, "created", json!({"title": title, "goal_id": goal}));
        }
        dock
    });
    let screen = console.press("2").screen();
    let titles =
        screen.lines().skip(3).take(3).filter_map(|row| row.split_whitespace().find(|w| *w != "▸"));
    assert_eq!(Vec::from_iter(titles), ["three", "one", "two"]);
    console.press("m").shows("/odd").shows("2 plans: 2 running").lacks("two");
}

const DAY_MS: u64 = 86_400_000;

#[test]
fn a_time_of_another_day_has_its_date() {
    let mut console = TestConsole::new(|dock| two_turns(dock).survey("p1"));
    console.press("2").shows(" 14:13:26 ").lacks("Sep");
    console.then(|dock| dock.wait(DAY_MS)).shows(" Sep 21 14:13 ").shows("2026-09-21 14:13:26 by");
    console.press("4").shows(" Sep 21 14:13").press("5").shows(" Sep 21 14:13 ");
    console.then(|dock| dock.wait(365 * DAY_MS)).press("4").shows(" 2026-09-21").lacks("Sep");
}

#[test]
fn a_time_stays_still_while_the_estimate_of_its_clock_wavers() {
    let mut console = TestConsole::new(|dock| dock.survey("p1"));
    for (skew_ms, shown) in [(0, "14:13:20"), (60_000, "14:12:20")] {
        for error_ms in [-40, -1, 0, 1, 40] {
            let clock_offset_ms = now_at(0).wall_ms + skew_ms + error_ms;
            console.update(
                "dock",
                Update::Heartbeat(Heartbeat { clock_offset_ms, ..Heartbeat::default() }),
            );
            console.press("2").shows(&format!("stock      {shown} ")).shows(&format!("{shown} by"));
        }
    }
}

#[test]
fn only_a_step_that_is_out_is_said_to_run() {
    let mut console = TestConsole::new(|dock| dock.plan("p", "created", json!({"total_steps": 2})));
    console.press("2").shows("► running").lacks("1/2");
    console
        .then(|dock| dock.plan("p", "step_started", json!({"ordinal": 0})))
        .shows("running step 1/2");
    console.then(|dock| dock.plan("p", "step_completed", json!({"ordinal": 0})));
    console.shows("running after step 1/2");
}

/// The updates that a link delivers on connecting to a runner that follows a log file.
fn following(log: &mut Script) -> [Update; 3] {
    let mut session = log.session();
    (session.traits, session.methods) =
        (Some(Traits { follows: true, ..Traits::default() }), Vec::new());
    let [added, _, synced] = log.connection();
    [added, Update::Connected(session), synced]
}

#[test]
fn a_halt_names_the_robots_that_it_could_not_reach() {
    for (keys, commands, named) in [
        ("F9 F9", 1, "NOT HALTED (ghost): only in a log"),
        ("* H", 2, "NOT HALTED: 1 robot that no runner here can halt: ghost"),
    ] {
        let mut console = TestConsole::new(|dock| dock);
        console.connect("log", following(Script::dock().robot("ghost", json!({}))));
        assert_eq!(console.press(keys).shows(named).accept().len(), commands);
    }
    TestConsole::new(|dock| dock.survey("p1")).press("F9 F9").lacks("NOT HALTED");
}

const TEN_MINUTES_MS: u64 = 600_000;

/// A console whose runner, `dock`, follows a log file.
fn follower(story: impl FnOnce(&mut Script) -> &mut Script) -> TestConsole {
    let mut console = TestConsole::empty();
    console.dock = Script::default();
    let connection = following(story(&mut console.dock));
    console.connect("dock", connection);
    console
}

fn hear_nothing_for(console: &mut TestConsole, ms: u64) -> &mut TestConsole {
    let mono_ms = console.dock.wait(ms).mono_ms;
    console.update("dock", heartbeat(mono_ms, 0));
    console
}

#[test]
fn a_plan_in_a_silent_log_is_unknown_until_the_log_goes_on() {
    let mut console = follower(|log| log.survey("p1"));
    hear_nothing_for(console.press("2"), TEN_MINUTES_MS - 1_001).shows("running step 3/3");
    hear_nothing_for(&mut console, 1).shows("unknown, silent for 10m").lacks("►");
    console.press("1").shows("? silent for 10m").lacks("►").lacks("idle");
    console.press("t , ,").shows("► running").press("0");
    console.then(|log| log.plan("p1", "step_delegated", json!({"ordinal": 2, "task_id": "t"})));
    console.shows("► survey, step 3/3").lacks("silent");
}

#[test]
fn an_agent_in_a_silent_log_has_nothing_running_until_the_log_goes_on() {
    let mut console = follower(two_turns);
    hear_nothing_for(console.press("4").shows("► run_mission"), 2 * DAY_MS);
    console.shows("? silent for 2d").shows("no result was seen").lacks("►");
    console.then(|log| log.agent("text", "Still here.", json!({}))).shows("► run_mission");
}

#[test]
fn a_runner_that_runs_its_work_is_believed_however_long_that_takes() {
    hear_nothing_for(&mut TestConsole::new(two_turns), DAY_MS).press("4").shows("► run_mission");
}

#[test]
fn a_mission_that_died_in_a_log_is_not_in_the_way_of_the_next() {
    let mut console = follower(|log| {
        log.wait(9).result("dead", 0, "ok", 9).wait(DAY_MS).result("next", 0, "ok", 9)
    });
    console.shows("► fetch the box, step 1/3").lacks("at once");
}

#[test]
fn a_mission_that_is_both_supervised_and_in_a_log_is_one_mission() {
    let mut console = TestConsole::new(|dock| dock.start("m", None).dispatch("m", 0, 1).wait(9));
    console.connect("a-log", following(Script::default().wait(9).result("m", 0, "ok", 9)));
    console.shows("► shelf").lacks("at once");
}

#[test]
fn a_log_does_not_keep_a_halt_from_waiting_for_a_runner_that_exited() {
    let mut console = TestConsole::new(|dock| dock);
    console.connect("a-log", following(Script::default().wait(9).result("m", 0, "ok", 9)));
    console.exit("dock");
    assert_eq!(console.lacks("► 1/3").press("H").actions(), [halt("amr")]);
}
