//! `reins demo`, in a terminal of 80 by 24.

use crate::support::{machine::Machine, pty::Console};

const CTRL_O: &str = "\x0f";
const CTRL_S: &str = "\x13";

#[test]
fn it_shows_a_retry_a_handover_and_a_runaway_that_a_key_pauses() {
    let mut demo = Console::start(&["demo"], "true");
    demo.wait_for("Simulated robots").wait_for("patrol the aisles").wait_for("/20");
    demo.wait_for("try 2/3").wait_for("mission is on arm");
    // The foot has room for one alert, and the demo raises others.
    demo.press("6").wait_for("same failure");
    demo.press("3").wait_for("OBJECTIVE").press("p").wait_for("no new round starts");
    // The pause shows before it is answered, and until then `q` asks first.
    demo.wait_for("accepted by");
    assert_eq!(demo.press("q").finish(), 0);
}

#[test]
fn the_edit_that_its_tip_asks_for_fixes_the_failure() {
    let editor = r#"change() { text=$(sed s/firm/gentle/ "$1"); echo "$text" >"$1"; }; change"#;
    let mut demo = Console::start(&["demo"], editor);
    demo.wait_for("picker")
        .wait_for("planner")
        .press("/picker\r")
        .wait_for("fetch the glass · ✕ failed");
    demo.press("e").wait_for("Edit fetch the glass").press(CTRL_O).wait_for(r#""gentle"}"#);
    demo.press(CTRL_S).wait_for("STARTS HERE").press("y").wait_for("fetch the glass · ✓ ok");
}

#[test]
fn its_agent_reports_a_real_failure_and_its_plan_delegates() {
    let mut demo = Console::start(&["demo"], "true");
    demo.wait_for("picker").wait_for("planner").press("G").wait_for("delegated to vision-2");
    demo.press("4").wait_for("waiter").press("/waiter\r").wait_for("Bring me a glass");
    demo.wait_for("did not succeed").press("m").wait_for("MISSION").wait_for("Find a glass");
}

#[test]
fn it_shows_a_refusal_and_a_request_that_a_key_allows() {
    let mut demo = Console::start(&["demo"], "true");
    demo.wait_for("tug asks to drive to (7.9, 1)").press("5").wait_for("keep_out `stairs`");
    demo.press("1v").wait_for("allow whole mission").press("m").wait_for("move the pallet, step");
}

#[test]
fn a_budget_limits_its_agent() {
    let mut demo = Console::start(&["demo"], "true");
    demo.wait_for("picker").wait_for("planner").press("/scout\r").wait_for("Drive the aisles");
    demo.press("b")
        .wait_for("Give the agent of lab a budget?")
        .press("1")
        .wait_for("1 more round")
        .press("y");
    demo.wait_for("budget of 1 round spent");
}

#[test]
fn it_leaves_nothing_behind_even_without_a_terminal() {
    let machine = Machine::new();
    let output = machine.command(&["demo"]).env("TMPDIR", machine.home()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("terminal"), "{output:?}");
    assert_eq!(machine.home().read_dir().unwrap().count(), 0);
}
