//! How `reins serve --mcp` reads replies, on the server in `tests/data/mcp-parrot.sh`.

use serde_json::{Value, json};

use crate::support::{
    eventually,
    machine::{Machine, Process},
    missions::step,
};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/mcp-parrot.sh");

fn parrot(bindings: Option<&str>) -> (Machine, Process) {
    let machine = Machine::new();
    machine.write("tools", r#",{"name":"brake","inputSchema":{}}"#);
    machine.write("b.toml", bindings.unwrap_or_default());
    let flags = bindings.map_or(&["--mcp"][..], |_| &["--mcp", "--bindings", "b.toml"]);
    let runner = machine.serve("mcp", &[flags, &["--", "sh", SERVER]].concat());
    (machine, runner)
}

fn answer(result: &str) -> String {
    format!(r#"{{"jsonrpc": "2.0", "id": ID, "result": {result}}}"#)
}

fn text(body: &str) -> String {
    answer(&json!({"content": [{"type": "text", "text": body}]}).to_string())
}

/// The result of one step of `capability`, to which the server replies with `line`.
fn said(machine: &Machine, capability: &str, line: &str) -> Value {
    machine.write("reply", format!("{line}\n"));
    machine.result(&[step("only", capability, json!({}))])["steps"][0].take()
}

fn await_notice(machine: &Machine, words: &str) {
    let mut socket = machine.socket("mcp", "control");
    eventually(words, || socket.ask("history", json!({})).to_string().find(words));
}

#[test]
fn a_failure_in_the_body_fails_the_step_and_keeps_its_outputs() {
    let (machine, _runner) = parrot(None);
    let cancelled = r#"{"success": true, "goal_id": "g", "status": 5, "result": {}}"#;
    let structured = format!(r#"{{"content": [], "structuredContent": {cancelled}}}"#);
    for line in [text(cancelled), answer(&structured)] {
        let result = said(&machine, "say", &line);
        assert_eq!(result["error"], "the goal was cancelled");
        assert_eq!(result["outputs"]["goal_id"], "g");
    }
    assert_eq!(said(&machine, "say", &text(r#"{"error": 0.02}"#))["status"], "ok");
}

#[test]
fn a_bound_capability_fails_by_its_body_only_if_its_binding_says_so() {
    let bindings = "capabilities = { ask.tool = 'say', say.check_reply = true }";
    let (machine, _runner) = parrot(Some(bindings));
    let line = text(r#"{"success": false, "message": "no cup here"}"#);
    assert_eq!(said(&machine, "ask", &line)["status"], "ok");
    assert_eq!(said(&machine, "say", &line)["error"], "no cup here");
}

#[test]
fn python_s_numbers_and_a_print_before_the_reply_cost_no_answer() {
    let (machine, _runner) = parrot(None);
    let scan = r#"{"near": 1.5, "far": Infinity, "lost": NaN}"#;
    let structured = answer(&format!(r#"{{"content": [], "structuredContent": {scan}}}"#));
    for line in [text(scan), format!("scanning {{'a': 1}}...{structured}"), structured] {
        assert_eq!(said(&machine, "say", &line)["outputs"]["near"], 1.5, "{line}");
    }
}

#[test]
fn an_unreadable_reply_fails_its_step_with_a_notice() {
    let (machine, _runner) = parrot(None);
    for line in [
        &answer("{'content': []}"),
        &answer(r#"{"structuredContent": {"x": 1e999}}"#),
        r#"{"jsonrpc": "2.0", "id": ID, "error": "jammed"}"#,
        r#"{"jsonrpc": "2.0", "result": {"content": [{"type": "te"#,
    ] {
        let error = said(&machine, "say", line)["error"].to_string();
        assert!(error.contains("answer cannot be read"), "{line}: {error}");
    }
    await_notice(&machine, r#""message":"the MCP server's answer cannot be read"#);
}

#[test]
fn losing_a_tool_of_the_stop_sequence_raises_an_alert() {
    let (machine, _runner) = parrot(Some("robots = [{id = 'a'}]\nstop = [{tool = 'brake'}]"));
    machine.write("tools", "");
    let changed = r#"{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}"#;
    said(&machine, "say", &format!("{}\n{changed}", text("done")));
    await_notice(&machine, "the stop sequence cannot be sent: the server has no tool `brake`");
}
