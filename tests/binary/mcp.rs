//! `reins serve --mcp`, on the server in `tests/data/mcp-server.sh`.

use serde_json::{Value, json};

use crate::support::{
    eventually,
    machine::{Machine, Process},
    missions::step,
};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/mcp-server.sh");
const COMMAND: [&str; 4] = ["--", "sh", SERVER, "received.jsonl"];
const BINDINGS: &str = r#"
[[robots]]
id = "cart"

[capabilities.measure]
tool = "weigh"
inputs.what = { type = "string", default = "flour" }
args.item = "{{inputs.what}} on {{robot_id}}"

[capabilities.roam]
tool = "hang"
interruptible = true

[capabilities.lift]
tool = "hang"

[capabilities.dash]
tool = "hang"
timeout_seconds = 0.1

[capabilities.fly]
tool = "rotors"

[[stop]]
tool = "brake"
ok_if = "success"
args.part = "wheels"

[[stop]]
tool = "brake"
after = "lift"
args.part = "winch"
"#;

fn plain() -> (Machine, Process) {
    let machine = Machine::new();
    let runner = machine.plain_mcp();
    (machine, runner)
}

fn bound() -> (Machine, Process) {
    let machine = Machine::new();
    machine.write("b.toml", format!("\u{feff}{}", BINDINGS.replace('\n', "\r\n")));
    let runner = machine.serve("mcp", &[&["--mcp", "--bindings", "b.toml"], &COMMAND[..]].concat());
    (machine, runner)
}

fn call(capability: &str) -> Value {
    step(capability, capability, json!({}))
}

/// Waits until the server has received `text` at least `count` times, and returns all its input.
#[track_caller]
fn received(machine: &Machine, text: &str, count: usize) -> String {
    eventually(text, || {
        let all = std::fs::read_to_string(machine.home().join("received.jsonl")).unwrap();
        (all.matches(text).count() >= count).then_some(all)
    })
}

#[test]
fn each_tool_is_a_capability_with_its_schema_as_inputs() {
    let (machine, _runner) = plain();
    machine.run(&["run", machine.plan(&[call("weigh")])]).assert_fails(1, "`item`");
    let weigh = |id, item| step(id, "weigh", json!({"item": item}));
    let result = machine.result(&[weigh("a", "salt"), weigh("b", "{{a.outputs.grams}} g")]);
    assert_eq!(result["steps"][0]["message"], "It weighs 250 g");
    assert_eq!(result["steps"][0]["outputs"], json!({"grams": 250}));
    received(&machine, r#""arguments":{"item":"250 g"}"#, 1);
}

#[test]
fn both_kinds_of_error_are_failed_attempts() {
    let (machine, _runner) = plain();
    for (tool, error) in [
        ("fail", "the pan is stuck"),
        ("mute", "it failed without saying why"),
        ("refuse", "not today (MCP error -32601)"),
    ] {
        let mut step = call(tool);
        step["retry"] = json!({"max_attempts": 2});
        let failed = &machine.result(&[step])["steps"][0];
        assert_eq!((&failed["error"], &failed["attempts"]), (&error.into(), &2.into()));
    }
}

#[test]
fn a_stray_line_or_half_an_emoji_costs_no_answer() {
    let (machine, _runner) = plain();
    let id = machine.start(&[call("stammer")]);
    let ended = machine.shown(&id, |mission| mission["status"] == "ok");
    assert_eq!(ended["result"]["steps"][0]["message"], "cut \u{fffd}");
}

#[test]
fn a_server_that_dies_fails_its_step_and_is_started_again() {
    let (machine, _runner) = plain();
    let mut die = call("die");
    die["on_fail"] = "continue".into();
    let result = machine.result(&[die, step("after", "weigh", json!({"item": "salt"}))]);
    let error = result["steps"][0]["error"].as_str().unwrap();
    assert!(error.starts_with("the MCP server ended during the call"), "{error}");
    assert_eq!(result["steps"][1]["status"], "ok");
    received(&machine, r#""method":"initialize""#, 2);
}

#[test]
fn a_halt_ends_work_on_a_runner_that_names_no_robots() {
    let (machine, _runner) = plain();
    let id = machine.start(&[call("hang")]);
    machine.succeed(&["cancel", &id]);
    assert_eq!(machine.json(&["show", &id])["status"], "cancelling");
    assert!(machine.run(&["halt", "--all"]).stdout.contains("accepted"));
    machine.shown(&id, |mission| mission["status"] == "cancelled");
    received(&machine, "notifications/cancelled", 1);
}

#[test]
fn bindings_fill_arguments_and_say_what_is_unavailable() {
    let (machine, _runner) = bound();
    assert_eq!(machine.result(&[call("measure")])["status"], "ok");
    received(&machine, r#"{"item":"flour on cart"}"#, 1);
    let why = "`fly` is unavailable: the server has no tool `rotors`";
    machine.run(&["run", machine.plan(&[call("fly")])]).assert_fails(1, why);
}

#[test]
fn a_cancel_aborts_an_interruptible_call_and_sends_the_stop_sequence() {
    let (machine, _runner) = bound();
    let id = machine.start(&[call("roam")]);
    received(&machine, r#""name":"hang""#, 1);
    machine.succeed(&["cancel", &id]);
    machine.shown(&id, |mission| mission["status"] == "cancelled");
    received(&machine, "notifications/cancelled", 1);
    assert!(!received(&machine, "wheels", 1).contains("winch"));
    machine.shown("cart", |robot| robot["motion"] == json!([]));
}

#[test]
fn only_a_halt_stops_an_uninterruptible_call() {
    let (machine, _runner) = bound();
    let id = machine.start(&[call("lift")]);
    received(&machine, r#""name":"hang""#, 1);
    machine.succeed(&["cancel", &id]);
    eventually("a stop", || machine.succeed(&["show", "cart"]).find("called brake"));
    let so_far = received(&machine, "wheels", 1);
    assert!(!so_far.contains("winch") && !so_far.contains("notifications/cancelled"));
    machine.succeed(&["halt", "cart"]);
    received(&machine, "winch", 1);
    machine.shown(&id, |mission| mission["status"] == "cancelled");
}

#[test]
fn a_halt_sends_every_stop_call_and_one_that_fails_is_tried_again() {
    let (machine, _runner) = bound();
    let jammed = machine.write("jammed", "");
    machine.run(&["halt", "cart"]);
    received(&machine, "winch", 1);
    eventually("the failure", || machine.succeed(&["ls"]).find("STOP SEQUENCE FAILED"));
    std::fs::remove_file(jammed).unwrap();
    eventually("success", || (!machine.succeed(&["ls"]).contains("FAILED")).then_some(()));
}

#[test]
fn a_restart_stops_what_a_killed_runner_left_and_shows_it_until_then() {
    let (machine, runner) = bound();
    machine.start(&[call("lift")]);
    received(&machine, r#""name":"hang""#, 1);
    // The runner answers `history` only after writing all earlier events, so this flushes its
    // journal.
    machine.socket("mcp", "control").ask("history", json!({}));
    drop(runner);
    let jammed = machine.write("jammed", "");
    let _again = machine.serve("mcp", &[&["--mcp", "--bindings", "b.toml"], &COMMAND[..]].concat());
    received(&machine, "winch", 1);
    eventually("the failure", || machine.succeed(&["ls"]).find("FAILED; may be moving (lift"));
    std::fs::remove_file(jammed).unwrap();
    machine.shown("cart", |robot| robot["motion"] == json!([]));
}

#[test]
fn a_runner_that_no_longer_names_robots_forgets_the_old_ones() {
    let (machine, runner) = bound();
    machine.succeed(&["show", "cart"]);
    machine.socket("mcp", "control").ask("history", json!({}));
    drop(runner);
    let _again = machine.plain_mcp();
    eventually("no cart", || (!machine.succeed(&["ls"]).contains("cart")).then_some(()));
}

#[test]
fn a_call_that_times_out_is_stopped_before_its_retry() {
    let (machine, _runner) = bound();
    let mut dash = call("dash");
    dash["retry"] = json!({"max_attempts": 2});
    let failed = &machine.result(&[dash])["steps"][0];
    assert!(failed["error"].as_str().unwrap().starts_with("no answer in 0.1 s"), "{failed}");
    let all = received(&machine, r#""name":"hang""#, 2);
    let between = all.split(r#""name":"hang""#).nth(1).unwrap();
    assert!(between.contains("notifications/cancelled") && between.contains("wheels"));
}

#[test]
fn a_server_or_a_file_that_cannot_work_is_refused_at_the_start() {
    let machine = Machine::new();
    machine.run(&["serve", "--mcp", "--", "no-such-server"]).assert_fails(2, "cannot start");
    machine.run(&["serve", "--mcp", "--", "true"]).assert_fails(2, "did not answer as an MCP");
    for (bindings, cause) in [
        ("[capabilities.go]\ntool = ", "b.toml: TOML parse error at line 2"),
        ("robots = [{id = 'a'}]\nstop = [{tool = 'break'}]", "no tool `break`"),
    ] {
        machine.write("b.toml", bindings);
        let serve = [&["serve", "--mcp", "--bindings", "b.toml"], &COMMAND[..]].concat();
        machine.run(&serve).assert_fails(2, cause);
    }
}

#[test]
fn text_from_outside_stays_inert_in_every_output() {
    const NASTY: &str = "\u{1b}]0;x\u{7}\u{202e}\u{9b}\r";
    let (machine, _runner) = plain();
    let mut shout = step(NASTY, "shout", json!({NASTY: NASTY}));
    shout["retry"] = json!({"max_attempts": 2});
    let robot = format!("r{NASTY}r");
    let mission = json!({"name": NASTY, "goal": NASTY, "robot_id": robot, "steps": [shout]});
    machine.write("m.json", mission.to_string());
    machine.write("bad.json", json!({NASTY: 1, "steps": [{"capability": NASTY}]}).to_string());
    let result = machine.run(&["run", "m.json", "--wait", "--json"]).json();
    assert_eq!(result["steps"][0]["error"], "\u{1b}[2J\u{202e}loud\u{9b}");
    let id = result["mission_id"].as_str().unwrap();
    for arguments in [
        &["run", "m.json", "--wait"][..],
        &["pursue", "m.json", "--max-rounds", "1", "--wait"],
        &["check", "bad.json"],
        &["run", "bad.json"],
        &["rerun", id, "--from", "\u{1b}[2J"],
        &["show", id],
        &["show", id, "--plan"],
        &["show", NASTY],
        &["halt", &robot, "--reason", NASTY],
        &["run", "m.json"],
        &["show", &robot],
        &["ls"],
    ] {
        for format in [&[][..], &["--json"]] {
            let ran = machine.run(&[arguments, format].concat());
            let printed = ran.stdout + &ran.stderr;
            let is_active = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
            assert!(
                !printed.is_empty() && !printed.contains(is_active),
                "{arguments:?} {printed:?}"
            );
        }
    }
    let plan = machine.run(&["show", id, "--plan"]).json();
    assert_eq!(plan, mission, "a plan that is printed for editing keeps its meaning");
}

#[test]
fn stop_calls_that_are_slow_settle_and_are_not_sent_over_each_other() {
    let (machine, _runner) = bound();
    machine.write("slow", "");
    assert!(machine.run(&["halt", "cart"]).status == 1);
    eventually("the late answers count", || {
        machine.run(&["show", "cart"]).stdout.contains("last stop called brake").then_some(())
    });
    let received = std::fs::read_to_string(machine.home().join("received.jsonl")).unwrap();
    assert_eq!(received.matches(r#""name":"brake""#).count(), 2);
}
