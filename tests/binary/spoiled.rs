//! Headless commands must print malformed events safely, and never panic on them.

use serde_json::Value;

use crate::support::{
    machine::{Finished, Machine},
    mock::start_runner_with,
    spoil,
};

/// Runs every command that reads, and returns all that they print.
fn read_all(events: Vec<Value>) -> String {
    let machine = Machine::new();
    let lines = events.iter().filter(|event| event.is_object()).map(|event| {
        let mut line = event.clone();
        line["runner"] = "dock".into();
        format!("{line}\n")
    });
    machine.write("r.jsonl", format!("{{\"reins_recording\":1}}\n{}", String::from_iter(lines)));
    let (url, _commands) = start_runner_with(events);
    let asked = [
        "ls",
        "show amr",
        "show arm",
        "show mn_1",
        "show mn_3",
        "show pl_1",
        "show ob_1",
        "rerun mn_1 --from 2",
    ];
    let asked = asked
        .iter()
        .flat_map(|line| ["", "--json"].map(|json| format!("{line} --runner {url} {json}")));
    let exports =
        ["jsonl", "plan", "ahp"].map(|format| format!("export r.jsonl --format {format}"));
    let mut printed = String::new();
    for line in asked.chain(exports) {
        let ran = Finished::of(&mut machine.command(&Vec::from_iter(line.split_whitespace())));
        assert!(
            ran.status <= 2 && spoil::is_inert(&ran.stdout) && spoil::is_inert(&ran.stderr),
            "{line}: {ran:?}"
        );
        printed += &ran.stdout;
    }
    printed
}

#[test]
fn escapes_and_overrides_in_every_field_stay_inert() {
    let printed = read_all(spoil::with_nasty_text());
    assert!(printed.contains("slipped again\u{fffd}]0;") && printed.contains("\\u202e"));
}

#[test]
fn a_megabyte_of_error_is_whole_in_json_and_cut_in_a_list() {
    let failure =
        spoil::every_event().iter().position(|it| it["entry"]["result"]["error"].is_string());
    let printed = read_all(spoil::with_long_text(failure.unwrap()));
    let listed = printed.lines().find(|line| line.starts_with("mn_1")).unwrap();
    assert!(listed.len() < 1_000 && printed.len() > 1 << 20, "{}", listed.len());
}

#[test]
fn wrong_types_and_extreme_numbers_panic_nothing() {
    (0..6).for_each(|seed| assert!(read_all(spoil::with_wrong_values(seed)).contains("RUNNER")));
}

#[test]
fn a_wrong_argument_is_quoted_as_inert_text() {
    Machine::new().run(&["ls", "--runner", "a\u{202e}\u{9b}"]).assert_fails(2, "'a��'");
}
