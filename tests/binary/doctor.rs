//! What `reins doctor` finds in agents' configuration files, and how it judges each entry.

use std::process::{Command, Stdio};

use serde_json::{Map, Value, json};

use crate::support::machine::{Finished, Machine, Process, REINS};

/// With no `PATH`, no time goes into trying Node.js.
pub fn doctor(machine: &Machine, flags: &[&str]) -> Command {
    let mut command = machine.command(&["doctor"]);
    command.args(flags).env_clear().env("HOME", machine.home()).env("PATH", machine.home());
    command
}

fn findings(command: &mut Command) -> Vec<Value> {
    let ran = Finished::of(command.arg("--json"));
    assert!(!format!("{ran:?}").contains("hunter2"), "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

fn started_by(line: &str) -> Value {
    let words = shlex::split(line).unwrap();
    let words = Vec::from_iter(words.iter().map(|word| word.replace("REINS", REINS)));
    json!({"command": words[0], "args": words[1..]})
}

/// Checks each entry's verdict, and some words of its finding. The entries' names say nothing.
#[track_caller]
fn assert_judged(machine: &Machine, cases: &[(Value, &str, &str)]) {
    let entries = cases.iter().enumerate().map(|(at, case)| (format!("s{at}"), case.0.clone()));
    machine.write(".mcp.json", json!({"mcpServers": Map::from_iter(entries)}).to_string());
    let findings = findings(&mut doctor(machine, &[]));
    let wrong = cases.iter().enumerate().filter_map(|(at, (entry, verdict, words))| {
        let found = findings.iter().find(|it| it.to_string().contains(&format!("`s{at}`")));
        let found = found.cloned().unwrap_or_default();
        let is_right = found["verdict"] == *verdict && found.to_string().contains(words);
        (!is_right).then(|| format!("{entry}\n  gave {found}\n"))
    });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn ros_mcp_is_found_however_it_is_started() {
    let machine = Machine::new();
    machine.write("clone/pyproject.toml", "[project]\nname = 'ros-mcp'\n");
    machine.write("start", "#!/bin/bash\nssh -fN -L 9090:localhost:9090 amr\nexec uvx ros-mcp\n");
    let lines = [
        "uvx ros-mcp --transport=stdio",
        "uvx ros-mcp@latest",
        "uvx --from git+https://hunter2@example.com/ros-mcp-server.git serve",
        "uv tool run 'ros-mcp==3.1.2'",
        "uv --directory /opt/ros-mcp-server run server.py",
        "uv run --directory=clone server.py",
        "pipx run ros-mcp",
        "python3 -m ros_mcp.main",
        "python3 clone/server.py",
        "/opt/venv/bin/ros-mcp --token hunter2",
        "zsh -lc 'cd clone && uv run server.py'",
        "./start",
        "docker run -i --rm --network=host example/ros-mcp:3",
    ];
    assert_judged(&machine, &lines.map(|line| (started_by(line), "fix", "ws://127.0.0.1:9090")));
}

#[test]
fn other_servers_are_named_but_left_alone_unless_asked_for() {
    let machine = Machine::new();
    machine.write("agenticros/notes", "");
    let others = [
        started_by("uvx routeros-mcp"),
        started_by("npx server-filesystem ./agenticros"),
        started_by("node /home/robot/mail/index.js"),
        json!({"url": "https://example.com/mcp?key=hunter2"}),
    ];
    assert_judged(&machine, &others.map(|entry| (entry, "note", "nothing suggests a robot")));
    let asked = Finished::of(&mut doctor(&machine, &["--server", "s3", "--server", "s9"]));
    assert!(asked.stdout.contains("FIX   Claude Code: `s3`"), "{asked:?}");
    assert!(asked.stdout.contains("no agent has a server named `s9`"), "{asked:?}");
}

#[test]
fn only_an_entry_that_can_be_supervised_is_ok() {
    let machine = Machine::new();
    machine.write("mcp/package.json", r#"{"name": "@agenticros/claude-code"}"#);
    let cases = [
        ("node /path/to/agenticros/index.js", "fix", "is not under reins"),
        ("node mcp/dist/index.js", "fix", "is not under reins"),
        ("REINS attach --max-rounds 5 -- node /agenticros/index.js", "ok", "is under reins"),
        ("REINS attach --max-rounds ${ROUNDS} -- npx agenticros-mcp", "ok", "is under reins"),
        ("sh -c 'cd mcp && exec REINS attach -- node index.js'", "ok", "is under reins"),
        ("ssh amr /far/reins attach -- npx agenticros-mcp", "ok", "is under reins"),
        ("docker run -i image reins attach -- npx agenticros-mcp", "ok", "is under reins"),
        ("docker run -i agenticros", "fix", "cannot be supervised from here"),
        ("REINS attach -- docker run -i agenticros", "fix", "under `docker`"),
        ("REINS attach -- ssh amr 'cd agenticros; node index.js'", "fix", "under `ssh`"),
        ("REINS attach -- sh -c 'sudo npx agenticros-mcp'", "fix", "under `sudo`"),
        ("REINS attach -- env -i npx agenticros-mcp", "fix", "drops NODE_OPTIONS"),
        ("REINS attach -- sh -c 'unset NODE_OPTIONS; npx agenticros-mcp'", "fix", "NODE_OPTIONS"),
        ("REINS attach --name a node /agenticros/index.js", "fix", "has no `--`"),
        ("REINS attach --max-round 5 -- npx agenticros-mcp", "fix", "(--max-round)"),
        ("REINS attach --max-rounds hunter2 -- npx agenticros-mcp", "fix", "(--max-rounds)"),
        ("REINS attach --policy /no/policy.toml -- npx agenticros-mcp", "fix", "--policy"),
        ("REINS attach --no-mcp -- anything", "fix", "has --no-mcp"),
        ("REINS attach --", "fix", "given no command"),
        ("REINS -- npx agenticros-mcp", "fix", "needs `reins attach"),
        ("/gone/reins attach -- npx agenticros-mcp", "fix", "may not find"),
        ("reins attach -- npx agenticros-mcp", "fix", "may not find"),
        ("'uvx ros-mcp'", "fix", "not a program"),
        ("REINS attach -- uvx ros-mcp", "fix", "cannot stop the robot"),
        ("REINS attach --ros off -- uvx ros-mcp", "fix", "has no relay"),
        ("REINS attach --ros ws://amr:9090 -- uvx ros-mcp", "ok", "is under reins"),
        ("REINS attach --ros ws://amr -- ros-mcp --transport http", "fix", "--transport stdio"),
        ("REINS attach --ros ws://amr -- ssh amr ros-mcp", "fix", "another machine"),
        ("REINS attach --ros ws://amr -- docker run -i ros-mcp", "fix", "--network host"),
        ("REINS attach --ros ws://amr -- docker run --net host ros-mcp", "ok", "is under reins"),
        ("REINS attach --ros ws://amr -- docker exec -i a ros-mcp", "note", "host networking"),
        ("REINS attach -- docker run -i anything", "note", "cannot stop the robot"),
        ("REINS attach -- http://localhost:9990/mcp", "note", "cannot stop the robot"),
    ];
    let mut cases = cases.map(|(line, verdict, words)| (started_by(line), verdict, words)).to_vec();
    let dimos = "http://localhost:9990/mcp";
    cases.extend([
        (json!({"command": "node", "args": ["index.js"], "cwd": "mcp"}), "fix", "not under reins"),
        (json!({"type": "http", "url": dimos}), "fix", "cannot stop the robot"),
        (
            json!({"url": "http://robot/mcp", "headers": {"Authorization": "Bearer hunter2"}}),
            "fix",
            "unencrypted",
        ),
        (json!({"type": "sse", "url": dimos}), "fix", "only Streamable HTTP"),
        (json!({"url": dimos, "headers": {"Key": "hunter2"}}), "fix", "REINS_MCP_TOKEN"),
        (
            json!({"url": dimos, "command": REINS, "args": ["attach", "--", dimos]}),
            "fix",
            "only one",
        ),
    ]);
    assert_judged(&machine, &cases);
}

#[cfg(target_os = "linux")]
#[test]
fn a_url_that_reins_itself_serves_is_under_reins() {
    use std::os::unix::process::CommandExt;
    let machine = Machine::new();
    // `doctor` reads only the listener's command line, so a shell with the same one stands in for it.
    machine.write("attach", "read line");
    let mut listener = Command::new("sh");
    listener.arg0("reins").current_dir(machine.home()).stdin(Stdio::piped());
    listener.args("attach --ros ws://amr --mcp-listen 127.0.0.1:7 -- ros-mcp".split(' '));
    let _listener = Process(listener.spawn().unwrap());
    assert_judged(&machine, &[(json!({"url": "http://localhost:7/mcp"}), "ok", "is under reins")]);
}

#[test]
fn an_agent_is_found_where_its_variables_put_it() {
    let gemini = r#"{"mcpServers": {"a": {"command": "ros-mcp"}}}"#;
    let openclaw =
        "{plugins: {entries: {agenticros: {}}}, mcp: {servers: {a: {command: 'ros-mcp',}}}}";
    for (variable, value, file, text, count) in [
        ("GEMINI_CLI_HOME", "~/far", "far/.gemini/settings.json", gemini, 1),
        ("OPENCLAW_STATE_DIR", "~/far", "far/openclaw.json", openclaw, 2),
        ("OPENCLAW_CONFIG_PATH", "~/far/own.json", "far/own.json", openclaw, 2),
        ("OPENCLAW_HOME", "~/far", "far/.openclaw/openclaw.json", openclaw, 2),
        ("OPENCLAW_PROFILE", "lab", ".openclaw-lab/openclaw.json", openclaw, 2),
    ] {
        let machine = Machine::new();
        machine.write(file, text);
        let found = findings(doctor(&machine, &[]).env(variable, value));
        let is_about_it = |summary: &&str| {
            summary.ends_with("is not under reins") || summary.contains("has the AgenticROS plugin")
        };
        let summaries = found.iter().filter_map(|it| it["summary"].as_str());
        assert_eq!(summaries.filter(is_about_it).count(), count, "{variable}: {found:?}");
    }
}

#[test]
fn the_rosbridge_that_is_given_replaces_an_entry_s_own() {
    let machine = Machine::new();
    let entry = started_by("REINS attach --ros ws://old --ask --robots=old -- ros-mcp");
    let path = machine.write(".mcp.json", json!({"mcpServers": {"a": entry}}).to_string());
    let bridge = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("ws://{bridge}");
    Finished::of(&mut doctor(&machine, &["--fix", "--yes", "--ros", &url, "--robots", "amr"]));
    let fixed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let expected = json!(["attach", "--ask", "--ros", url, "--robots", "amr", "--", "ros-mcp"]);
    assert_eq!(fixed["mcpServers"]["a"]["args"], expected);
}
