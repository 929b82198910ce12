//! The inbox, its acknowledgements and notes, and what the screen says of other operators.

use super::*;

fn keys(actions: Vec<Action>) -> Vec<String> {
    let key = |action| match action {
        Action::Acknowledge { key } => key,
        other => panic!("{other:?}"),
    };
    actions.into_iter().map(key).collect()
}

fn fail_on<'a>(dock: &'a mut Script, robot: &str, error: &str) -> &'a mut Script {
    let id = format!("mn_{}", dock.seq);
    let mission =
        json!({"name": "errand", "robot_id": robot, "steps": [{"id": "go", "capability": "go"}]});
    dock.robot(robot, json!({}))
        .emit("mission_started", json!({"mission_id": id, "mission": mission}));
    let result = json!({"id": "go", "capability": "go", "status": "error", "error": error, "duration_ms": 1});
    let entry = json!({"mission_id": id, "robot_id": robot, "started_at": 0, "step_index": 0, "step_total": 1, "result": result});
    dock.wait(100).emit("transcript", json!({"entry": entry})).finish(&id, "error")
}

fn blocked() -> TestConsole {
    TestConsole::new(|dock| {
        fail_on(dock, "cart-9", "flat tyre");
        (1..=3).fold(dock, |dock, n| {
            fail_on(dock, &format!("cart-{n}"), &format!("path blocked at {n}.5"))
        })
    })
}

#[test]
fn one_cause_on_many_robots_is_one_row_that_leads_to_its_missions() {
    let mut console = blocked();
    insta::assert_snapshot!("inbox", console.press("6").screen());
    console.press("Enter").shows("MISSION").shows("cart-1").lacks("cart-9");
    console.press("Esc").shows("LAST WHAT");
}

#[test]
fn an_acknowledgement_is_shared_and_the_same_failure_again_is_open() {
    let (mut mine, mut theirs) = (blocked(), blocked());
    let key = keys(mine.press("6 A").shows("Inbox (1)").actions()).remove(0);
    theirs.shows("Inbox (2)").then(|dock| {
        let seen = json!({"key": key, "through": dock.seq, "by": "ana"});
        dock.emit("inbox_updated", json!({"acknowledged": [seen]}))
    });
    theirs.shows("Inbox (1)").press("6 End").shows("acknowledged by ana");
    theirs.then(|dock| fail_on(dock, "cart-4", "path blocked at 0"));
    theirs.shows("Inbox (2)").shows("! cart-4: errand failed: go: path blocked at 0");
}

#[test]
fn a_runner_that_cannot_be_told_is_acknowledged_on_this_console_only() {
    let mut console = blocked();
    console.exit("dock");
    assert_eq!(console.press("A").shows("acknowledged on this console only").actions(), []);
}

#[test]
fn a_note_goes_to_the_runner_and_stays_until_it_is_acknowledged() {
    let mut console = TestConsole::new(|dock| dock);
    let sent = console.press("i").type_text("amr pulls left").press("Enter").accept().remove(0);
    assert_eq!(
        (sent.action, sent.reason.as_deref()),
        (Action::LeaveNote {}, Some("amr pulls left"))
    );
    let note =
        json!({"key": "cmd_1", "text": "amr pulls left", "by": "bo", "at": now_at(0).wall_ms});
    console.then(|dock| dock.emit("inbox_updated", json!({"notes": [note]})));
    console.press("6").shows("note by bo: amr pulls left").shows("H halt amr");
    assert_eq!(keys(console.press("A").actions()), ["cmd_1"]);
    console
        .press("i")
        .input(Event::Paste("x".repeat(501)))
        .press("Enter")
        .shows("at most 500 bytes");
    assert_eq!(console.actions(), []);
}

#[test]
fn it_says_who_else_is_connected() {
    let mut console = TestConsole::new(|dock| dock);
    console.press("6").shows("No other console").lacks("loading");
    console.update("dock", Update::Consoles(vec!["bo".into(), "cy (watching)".into()]));
    console.shows("Also connected: bo, cy (watching)");
}

#[test]
fn failures_from_before_the_console_started_need_attention_but_ring_no_bell() {
    let mut console = TestConsole::empty();
    (0..145).for_each(|_| _ = fail_on(&mut console.dock, "amr", "path blocked"));
    let events = std::mem::take(&mut console.dock.wait(3_600_000).events);
    let connection = console.dock.connection();
    console.connect("dock", connection);
    console.update("dock", Update::Past { events, more: false });
    console.shows("! amr: errand failed 145 times: go: path blocked");
    assert!(!console.app.ui.effects.contains(&ConsoleEffect::Bell));
}

#[test]
fn a_velocity_that_is_left_standing_is_an_alert_and_is_on_the_lane() {
    let mut console = TestConsole::new(|dock| {
        dock.call("c1", "ros2_publish", "amr").reply("c1", "", false);
        dock.robot("amr", json!({"motion": ["velocity on /cmd_vel"]}))
    });
    console.lacks("Inbox (").then(|dock| dock.wait(20_000));
    console.shows("! amr was left moving 20s ago").shows("1 unsafe");
    console.shows(&crate::console::glyph::CALL.to_string().repeat(30));
    console.then(|dock| dock.robot("amr", json!({}))).lacks("left moving");
}

#[test]
fn a_release_of_this_operator_s_halt_by_another_is_loud() {
    let mut console = TestConsole::new(|dock| dock);
    console.press("H").accept();
    console.then(|dock| dock.robot("amr", halted())).shows("accepted");
    console.then(|dock| dock.command("c9", "robot/release", "amr").robot("amr", json!({})));
    console.shows("! bo has UNDONE your halt amr: spill").lacks("accepted");
}

#[test]
fn another_console_s_halt_of_everything_is_one_line_that_says_so() {
    let mut console = TestConsole::new(|dock| dock);
    console.then(|dock| {
        let halt = json!({"command_id": "c1", "method": "fleet/halt", "by": "bo", "result": {"changed": true}});
        dock.emit("command_logged", halt);
        for (robot, detail) in [("amr", "zero sent"), ("arm", "zero sent"), ("cart", "nothing to cancel or zero")] {
            dock.emit("stop_sent", json!({"robot_id": robot, "ok": true, "detail": detail}));
        }
        dock
    });
    console.shows("elsewhere: halt all robots by bo").press("5");
    console.shows("stop sequence sent to 2 robots: amr, arm").lacks("nothing to cancel");
}

#[test]
fn pasted_text_acknowledges_nothing_and_leaves_no_note() {
    for text in ["A ", "xA", "iamr pulls left\r"] {
        let mut console = blocked();
        assert_eq!(console.burst(text).shows("Inbox (2)").actions(), []);
    }
}

#[test]
fn a_halt_is_listed_for_the_next_shift_and_is_no_alert() {
    let mut console = TestConsole::new(|dock| dock.robot("amr", halted()));
    console.shows("■ halted: spill").lacks("Inbox (").press("6");
    console.shows("■ amr is halted by ana (spill)").lacks("A acknowledge");
    assert_eq!(console.press("A").shows("until it is released").actions(), []);
    console.then(|dock| dock.robot("arm", halted())).shows("2 robots are halted by ana (spill)");
    assert!(!console.app.ui.effects.contains(&ConsoleEffect::Bell));
    assert_eq!(console.press("R y").actions().len(), 2);
}

#[test]
fn it_says_when_the_selected_row_has_closed_and_opens_on_another() {
    let mut console = blocked();
    console.then(|dock| dock.robot("amr", halted())).press("6 End");
    console.then(|dock| dock.robot("amr", json!({}))).shows("The selected row has closed");
    assert_eq!(console.press("H").actions(), []);
    console.press("1 6").shows("these robots now");
}

#[test]
fn the_log_has_no_row_for_a_runner_that_only_repeats_that_it_is_ready() {
    let mut console = TestConsole::new(|dock| dock);
    console.then(|dock| {
        let halt = json!({"command_id": "c1", "method": "fleet/halt", "by": "bo", "result": {"changed": true}});
        dock.emit("runner_updated", json!({"state": "ready", "fleet_halt": {"by": "bo"}}));
        dock.emit("command_logged", halt)
    });
    console.press("5").shows("halt all robots by bo").lacks("ready");
    console.then(|dock| dock.emit("runner_updated", json!({"state": "ready"}))).shows("ready");
}

#[test]
fn a_stop_that_was_sent_is_not_also_said_to_have_had_nothing_to_do() {
    let stop = |detail| json!({"robot_id": "amr", "ok": true, "detail": detail});
    let mut console = TestConsole::new(|dock| {
        dock.robot("amr", halted()).emit("stop_sent", stop("nothing to cancel or zero"))
    });
    console.shows("nothing to cancel").then(|dock| dock.emit("stop_sent", stop("zero sent")));
    console.shows("amr: zero sent").lacks("nothing to cancel");
}
