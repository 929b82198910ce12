//! Sends raw terminal input to the real binary. `src/console/tests/bytes.rs` covers more cases.

use crate::support::{machine::Machine, missions::endless, pty::Console};

fn console_on(machine: &Machine) -> Console {
    let mut console = Console::start_with(|command, _| command.env("REINS_HOME", machine.home()));
    console.wait_for("H halt amr");
    console
}

#[test]
fn text_that_is_pasted_without_brackets_confirms_nothing() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let id = machine.start(&[endless()]);
    let mut console = console_on(&machine);
    console.wait_for("errand").press("check battery").wait_for("y came too fast");
    console.press("n").wait_for("only y confirms");
    assert_eq!(machine.json(&["show", &id])["status"], "running");

    console.press("H").wait_for("R release").press("Ready").wait_for("y came too fast");
    assert!(machine.json(&["show", "amr"])["halted"].is_object());
    console.press("n").wait_for("only y confirms");
    console.press("R").wait_for("Release amr?").press("y").wait_for("release amr: accepted");
}

#[test]
fn a_halt_gets_through_behind_esc_and_behind_a_paste_with_no_end() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let mut console = console_on(&machine);
    console.press("\x1bH").wait_for("halt amr: accepted");
    console
        .press("\x1b[200~some text")
        .press("\x1b[20~\x1b[20~")
        .wait_for("halt all: accepted by sim, for amr, arm");
}
