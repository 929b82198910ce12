//! Which clients a runner accepts, the limits on what they send, and that tokens never leak.

use std::io::{Read, Write};

use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

use crate::support::{
    machine::{Machine, Process},
    missions::endless,
};

#[test]
fn the_watch_token_is_refused_every_command_and_each_refusal_is_journalled() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let objective = machine.succeed(&["pursue", machine.plan(&[endless()]), "--max-rounds", "2"]);
    let mission = machine.start(&[endless()]);
    let mut watcher = machine.socket("sim", "watch");
    let params = watcher.start_params(json!({"mission_id": mission, "objective_id": objective,
        "approval_id": "ap_none", "reason": "why", "key": "failed x",
        "robot_id": "amr", "objective": "o", "max_rounds": 9, "mission": {"steps": [endless()]}}));
    let methods = machine.socket("sim", "control").ask("subscribe", json!({}))["methods"].take();
    let methods = methods.as_array().unwrap();
    assert_eq!(methods.len(), 24);

    for method in methods {
        let refusal = watcher.ask(method.as_str().unwrap(), params.clone());
        assert_eq!(refusal["data"]["code"], "forbidden", "{method}");
    }
    let refused = watcher.history().into_iter().filter(|event| event["refused"] == "forbidden");
    assert_eq!(&Vec::from_iter(refused.map(|event| event["method"].clone())), methods);
    assert_eq!(machine.json(&["show", &mission])["status"], "running");
}

#[test]
fn a_handshake_that_never_ends_is_closed() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let mut stream = machine.dial("sim");
    stream.write_all(b"GET / HTTP/1.1\r\nHost: robot\r\n").unwrap();
    assert_eq!(machine.json(&["halt", "amr"])["changed"], true);
    assert_eq!(stream.read(&mut [0; 64]).unwrap(), 0);
}

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let mut socket = machine.socket("sim", "control");
    let long = json!({"name": "x".repeat(1 << 20), "steps": [endless()]});
    for (mission, limit) in [(long, "1 MiB"), (json!({"steps": vec![endless(); 1_001]}), "1,000")] {
        let run = socket.start_params(json!({"mission": mission}));
        let refusal = socket.ask("mission/run", run);
        assert!(refusal["message"].as_str().unwrap().contains(limit), "{refusal}");
    }
    // A stop is accepted even if its reason is far too long.
    let wordy = json!({"robot_id": "amr", "reason": "x".repeat(1 << 20)});
    assert_eq!(socket.ask("robot/halt", wordy)["changed"], true);

    // The runner refuses a 5 MiB frame as soon as it has read the frame's header.
    let header = [&[0x81, 0xff][..], &(5_u64 << 20).to_be_bytes(), &[0; 4]].concat();
    socket.inner.get_mut().write_all(&header).unwrap();
    let close_frame = std::iter::from_fn(|| socket.inner.read().ok()).find(Message::is_close);
    assert_eq!(close_frame.unwrap().to_text().unwrap(), "a message is at most 4 MiB");
    // The client must be able to finish writing without the connection being reset.
    socket.inner.get_mut().write_all(&vec![0; 16 << 20]).unwrap();
}

#[test]
fn a_client_that_never_reads_holds_up_nobody() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let (mut deaf, mut other) =
        (machine.socket("sim", "control"), machine.socket("sim", "control"));
    deaf.send("subscribe", json!({}));
    let mission = json!({"name": "x".repeat(900 << 10), "steps": [endless()]});
    let run = other.start_params(json!({"mission": mission}));
    for _ in 0..4 {
        assert_eq!(other.ask("mission/run", run.clone())["changed"], true);
        (0..8).for_each(|_| drop(deaf.send("history", json!({"max_bytes": 1 << 20}))));
    }
    // The runner still acts on a stop from the client that never reads.
    deaf.send("robot/halt", json!({"robot_id": "arm"}));
    other.until(|message| message["params"]["events"].to_string().contains("\"halted\""));
    assert_eq!(machine.json(&["halt", "amr"])["changed"], true);
}

#[test]
fn tokens_reach_no_output_no_stored_event_and_no_child() {
    const SECRET: &str = "a-token-that-must-stay-put";
    let machine = Machine::new();
    let mistaken = "bel = tru\n[runners.far]\nurl = 'ws://127.0.0.1:1'\ntoken_env = 'FAR'";
    machine.write("config.toml", mistaken);
    let child = ["sh", "-c", "env >>child.txt; ps -A -o args= >>child.txt; exit 7"];
    let mut said = Vec::new();
    for host in [&["attach", "--"][..], &["attach", "--no-mcp", "--"], &["serve", "--mcp", "--"]] {
        let mut command = machine.command(&[host, &child].concat());
        // Keep standard input open, or reins would end the child before it has saved its
        // environment.
        let (input, _open) = std::io::pipe().unwrap();
        let output =
            command.env("REINS_TOKEN", SECRET).env("FAR", SECRET).stdin(input).output().unwrap();
        said.extend([output.stdout, output.stderr]);
    }
    let node = machine.write("bin/node", "#!/bin/sh\necho; /usr/bin/env >>child.txt");
    std::fs::set_permissions(&node, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut doctor = machine.command(&["doctor"]);
    doctor.env("PATH", node.parent().unwrap()).env("REINS_TOKEN", SECRET).env("FAR", SECRET);
    said.push(doctor.output().unwrap().stdout);
    let seen_by_children = std::fs::read(machine.home().join("child.txt")).unwrap();
    assert!(String::from_utf8_lossy(&seen_by_children).matches("\nPATH=").count() >= 4);
    said.push(seen_by_children);

    std::fs::remove_file(machine.home().join("config.toml")).unwrap();
    let mut serve = machine.command(&["serve", "--name", "sim", "--sim"]);
    let log = std::fs::File::create(machine.home().join("log.txt")).unwrap();
    let runner = Process(serve.env("REINS_TOKEN", SECRET).stderr(log).spawn().unwrap());
    crate::support::eventually("the runner", || {
        (machine.run(&["halt", "--all"]).status == 0).then_some(())
    });
    let listing = machine.listing("sim");
    for token in [SECRET, &format!("{SECRET}-wrong")] {
        let mut halt =
            machine.command(&["halt", "--all", "--runner", listing["url"].as_str().unwrap()]);
        let output = halt.env("REINS_TOKEN", token).output().unwrap();
        assert_eq!(output.status.success(), token == SECRET);
        said.extend([output.stdout, output.stderr]);
    }
    drop(runner);
    said.push(machine.succeed(&["export", "runners/sim", "--format", "jsonl"]).into());
    for file in
        ["log.txt", "runners/sim/journal.db", "runners/sim/journal.db-wal", "runners/sim/ledger.db"]
    {
        said.extend(std::fs::read(machine.home().join(file)));
    }

    let said = String::from_utf8_lossy(&said.concat()).into_owned();
    assert!(said.contains("fleet/halt"));
    let kept = ["control_token", "watch_token"].map(|role| listing[role].as_str().unwrap());
    for token in kept.into_iter().chain([SECRET]) {
        assert!(!said.contains(token), "{token}");
    }
}
