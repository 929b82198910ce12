//! A mission's large outputs must not delay a stop. They are loaded only when someone views them.

use crate::support::{
    machine::{Finished, Machine},
    pty::Console,
    wire::CELLULAR,
};

#[test]
fn a_slow_link_carries_the_state_and_a_halt_without_the_outputs() {
    let machine = Machine::new();
    let _runner = machine.plain_mcp();
    // Sending these outputs would take five minutes on the slow link, longer than any timeout here.
    let id = machine.start_bulky(6);
    let (url, token) = machine.slow_relay_to("mcp", CELLULAR);
    let far = |arguments: &[&str]| {
        Finished::of(machine.command(arguments).args(["--runner", &url]).env("REINS_TOKEN", &token))
    };

    let listed = far(&["ls"]);
    assert!(listed.stdout.contains(&format!("running {id}")), "{listed:?}");
    let mut console = Console::start_with(|command, _| {
        command.arg(&url);
        command.env("REINS_TOKEN", &token);
    });
    console.wait_for("survey, step 7/7");
    let halt = far(&["halt", "--all"]);
    assert!(halt.stdout.contains("accepted"), "{halt:?}");
    machine.shown(&id, |mission| mission["status"] == "cancelled");
}

#[test]
fn a_mission_with_150_large_outputs_is_paused_and_any_of_them_can_be_read() {
    let machine = Machine::new();
    let _runner = machine.plain_mcp();
    let id = machine.start_bulky(150);
    let mut console = Console::start_with(|command, _| command.env("REINS_HOME", machine.home()));
    console.wait_for("survey, step 151/151").press("p").wait_for("pause survey: accepted");
    assert!(machine.succeed(&["ls"]).contains(&format!("pausing {id}")));
    console.press("\rg").wait_for("scan0 ").wait_for("0000000000");
}

#[test]
fn show_gives_every_output_whole() {
    let machine = Machine::new();
    let _runner = machine.plain_mcp();
    let id = machine.start_bulky(2);
    machine.run(&["halt", "cart"]);
    let shown = machine.shown(&id, |mission| mission["status"] == "cancelled");
    assert_eq!(shown["result"]["steps"][1]["outputs"]["points"].as_str().unwrap().len(), 400_000);
}
