//! Answering requests for approval, turning asking on and off, stepping and steering.

use super::*;
use crate::protocol::{Json, RefusalCode};

fn request<'a>(dock: &'a mut Script, state: &str, by: Option<&str>) -> &'a mut Script {
    let approval = json!({"approval_id": "ap_1", "state": state, "by": by, "robot_id": "amr",
        "summary": "drive to (4, 1)", "inputs": {"x": 4, "y": 1}, "tool": "go",
        "capability": "navigate_to", "mission_id": "mn_1", "step_index": 0, "goal": "fetch the box",
        "steps_to_come": ["arm: pick object: object \"glass\"", "drive to (0, 0)"],
        "cause": "the runner was started with --ask", "expires_at": now_at(50_000).wall_ms});
    dock.emit("approval_updated", approval)
}

fn asking() -> TestConsole {
    TestConsole::new(|dock| {
        dock.emit("policy_updated", json!({"asking": "--ask"}));
        request(dock.start("mn_1", None), "waiting", None).wait(2_000)
    })
}

fn approve(rest_of_mission: bool, inputs: Option<serde_json::Value>) -> Action {
    let inputs = inputs.as_ref().map(Json::of);
    Action::Approve { approval_id: "ap_1".into(), rest_of_mission, inputs }
}

#[test]
fn a_request_shows_on_the_first_screen_and_its_dialog_has_all_that_is_needed_to_answer() {
    let mut console = asking();
    console
        .shows("dock (asks first)")
        .shows("? asks to drive to (4, 1)")
        .shows("waits for approval");
    console.shows("? 48s left: amr asks to drive to (4, 1)").shows("v answer");
    insta::assert_snapshot!("request", console.press("Down v").screen());
    assert_eq!(console.press("Enter").actions(), []);
    assert_eq!(console.press("v y y").actions(), [approve(false, None)]);
    assert_eq!(console.press("Esc v m").actions(), [approve(true, None)]);
}

#[test]
fn an_edit_is_shown_before_it_is_sent_and_is_kept_if_it_is_refused() {
    let mut console = asking();
    console.press("v e").type_text("y").press("Enter").shows("that is not JSON");
    console.press("End Backspace Backspace Backspace").type_text("3,").press("Enter");
    console.shows("x = 3 (was 4), y = 1");
    assert_eq!(console.actions(), []);
    let refusal = RefusalCode::Invalid.because("keep_out `stairs`");
    let sent = console.press("y").answer(Delivery::Answered(Err(refusal)));
    assert_eq!(sent[0].action, approve(false, Some(json!({"x": 3, "y": 1}))));
    console.shows("keep_out `stairs`").shows("x = 3 (was 4)").press("y").accept();
    console.lacks("allow once");
}

#[test]
fn typed_text_never_approves_and_a_denial_shows_what_the_agent_is_told() {
    let mut console = asking();
    console
        .press("v")
        .take("my".chars().map(|it| InputEvent::Event(Event::Key(KeyCode::Char(it).into()))));
    console.take([InputEvent::Silence(300)]).press("d").type_text("my aisle");
    console.shows("Operator ana denied this, and says: \"my aisle\"");
    let sent = console.press("Enter").accept();
    assert!(matches!(&sent[..], [only] if only.reason.as_deref() == Some("my aisle")));
    assert_eq!(sent[0].action, Action::Deny { approval_id: "ap_1".into() });
}

#[test]
fn a_request_that_someone_else_has_answered_says_so_and_stays_open() {
    let mut console = asking();
    console.press("v").then(|dock| request(dock, "denied", Some("ben"))).shows("denied by ben");
    assert_eq!(console.press("y").actions(), []);
    console.press("Esc v").shows("nothing is waiting for approval");
}

#[test]
fn a_request_known_only_from_history_is_not_shown_as_waiting() {
    let mut console = TestConsole::new(|dock| dock);
    let events = std::mem::take(&mut request(&mut console.dock, "waiting", None).events);
    console.update("dock", Update::Past { events, more: false });
    console.lacks("? asks to");
}

#[test]
fn asking_goes_on_at_once_and_off_only_through_a_dialog() {
    let mut console = asking();
    assert_eq!(console.press("w").actions(), [Action::RequireApproval {}]);
    assert_eq!(console.press("W").shows("Turn asking off?").actions(), []);
    assert_eq!(console.press("y").actions(), [Action::WaiveApproval {}]);
}

#[test]
fn a_steer_needs_a_message_and_shows_what_the_agent_is_told() {
    let mut console = TestConsole::new(|dock| dock.start("mn_1", None).dispatch("mn_1", 0, 1));
    console.press("S Enter y").shows("the agent needs a message").press("Tab").type_text("aisle 2");
    console.shows("The agent is told: Operator ana stopped this, and says: \"aisle 2\".");
    let sent = console.press("Enter y").accept();
    assert_eq!(sent[0].action, Action::SteerMission { mission_id: "mn_1".into() });
    assert_eq!(sent[0].reason.as_deref(), Some("aisle 2"));
    console.press("N").shows("no mission here is paused");
}

#[test]
fn a_step_that_was_edited_shows_what_it_ran_with_and_not_its_wait() {
    let mut console = TestConsole::new(|dock| {
        let edited = json!({"mission_id": "mn_1", "step_index": 0, "attempt": 1,
            "robot_id": "amr", "inputs": {"x": 3, "y": 1}});
        dock.start("mn_1", None).wait(5_000).emit("step_started", edited).wait(1_000);
        dock.result("mn_1", 0, "ok", 6_000).finish("mn_1", "cancelled")
    });
    console.shows("ran with x 3  y 1  (edited)").shows("planned  x 4   y 1").lacks("6.0s");
    console.press("e Ctrl-S Up").shows("An operator edited shelf to {\"x\":3,\"y\":1}");
}

#[test]
fn a_refusal_by_the_policy_shows_on_its_robot_until_new_work_begins() {
    let refusal = json!({"robot_id": "amr", "message": "refused to drive at 0.9 m/s: max_speed"});
    let mut console = TestConsole::new(|dock| dock.emit("notice", refusal));
    console.shows("⊘ refused to drive").shows("amr: refused to drive at 0.9 m/s: max_speed");
    console.then(|dock| dock.start("mn_1", None)).lacks("refused");
}
