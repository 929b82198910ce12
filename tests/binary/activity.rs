//! Plans and agents' activity, through `ls`, `show` and `export`.

use serde_json::Value;

use crate::support::{eventually, machine::Machine};

const MOTEBIT: &str = include_str!("../data/follow/motebit.jsonl");
const GRACKLE: &str = include_str!("../data/follow/grackle.jsonl");

fn column(lines: &str, field: &str) -> Vec<String> {
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.map(|line| line[field].as_str().unwrap().into()).collect()
}

#[test]
fn a_plan_is_listed_shown_and_exported_alike_from_a_shuffled_log() {
    let machine = Machine::new();
    machine.write("in-order.jsonl", MOTEBIT);
    let twice = MOTEBIT.lines().rev().chain(MOTEBIT.lines());
    machine.write("shuffled.jsonl", Vec::from_iter(twice).join("\n") + "\n");
    let export = |log| machine.run(&["export", log, "--format", "plan"]).stdout;
    let exported = export("in-order.jsonl");
    assert_eq!(column(&exported, "event_type")[..2], ["plan_created", "plan_step_started"]);
    machine.write("exported.jsonl", &exported);
    assert_eq!([export("shuffled.jsonl"), export("exported.jsonl")], [&*exported; 2]);

    let _runner = machine.serve("mote", &["--follow", "shuffled.jsonl"]);
    let listed = eventually("the plan", || {
        Some(machine.run(&["ls"]).stdout).filter(|listed| listed.contains("Restock the café"))
    });
    assert!(listed.contains("EMITTER") && !listed.contains("ROBOT"), "{listed}");
    let shown = machine.json(&["show", "p1"]);
    assert_eq!(shown["steps"][1]["description"], "Order what is missing");
    assert_eq!((&shown["emitter"], &shown["may_be_moving"]), (&"m1".into(), &false.into()));
}

#[test]
fn an_agents_log_is_exported_as_actions() {
    let machine = Machine::new();
    machine.write("stream.jsonl", GRACKLE);
    let ran = machine.run(&["export", "stream.jsonl", "--format", "ahp"]);
    assert_eq!(
        column(&ran.stdout, "type").join(" "),
        "chat/turnStarted chat/toolCallStart chat/toolCallReady chat/toolCallComplete \
         chat/responsePart chat/responsePart session/metaChanged chat/turnComplete"
    );
    assert!(ran.stderr.contains("6 agent events: 5 mapped, 1 carried, 0 dropped"));
}
