//! Which targets a command gets from the palette and from marked rows.

use super::*;

fn warehouse() -> TestConsole {
    TestConsole::new(|dock| {
        (1..=80).fold(dock, |dock, number| dock.robot(&format!("amr-{number}"), json!({})))
    })
}

fn sole_order(console: &mut TestConsole) -> (Action, Option<String>) {
    let [(_, order)] = &console.commands()[..] else {
        panic!("not one order:\n{}", console.screen())
    };
    (order.action.clone(), order.reason.clone())
}

#[test]
fn the_palette_takes_a_target_and_then_a_reason() {
    for (typed, action, reason) in [
        ("halt all fire alarm", halt_fleet(), Some("fire alarm")),
        ("halt --all", halt_fleet(), None),
        ("halt-all amr-3 is on fire", halt_fleet(), Some("amr-3 is on fire")),
        ("halt all amr-3 is on fire", halt_fleet(), Some("amr-3 is on fire")),
        ("halt arm 2 people are near", halt("arm"), Some("2 people are near")),
        ("halt amr-77 spill", halt("amr-77"), Some("spill")),
        ("halt amr-77: spill", halt("amr-77"), Some("spill")),
        ("halt wet floor", halt("amr"), Some("wet floor")),
        ("halt -- amr77 is near", halt("amr"), Some("amr77 is near")),
    ] {
        assert_eq!(
            sole_order(warehouse().palette(typed)),
            (action, reason.map(String::from)),
            "{typed}"
        );
    }
    assert_eq!(
        warehouse().palette("halt amr-7, amr-9 spill").actions(),
        [halt("amr-7"), halt("amr-9")]
    );
}

#[test]
fn a_word_that_nearly_names_a_target_is_a_question() {
    for (typed, question) in [
        ("halt amr77", "did you mean amr-77?"),
        ("halt AMR-77 spill", "did you mean amr-77?"),
        ("halt amr-7 amr77", "did you mean amr-77?"),
        ("halt everything", "did you mean all?"),
        ("halt rover-9", "nothing here is called `rover-9`"),
        ("halt spill at amr-77", "is amr-77 the target?"),
        ("halt fire alarm all", "is all the target?"),
        ("halt please everything", "is all the target?"),
        ("halt amr 77", "did you mean amr-77?"),
        ("release all except amr-2", "all includes amr-2"),
        ("release all except amr77", "all includes amr-77"),
        ("release all except arm-77", "all includes amr-77"),
        ("release all but 77", "all includes amr-77"),
    ] {
        assert_eq!(warehouse().palette(typed).shows(question).actions(), [], "{typed}");
    }
}

#[test]
fn tab_completes_an_id_or_takes_the_answer_to_a_question() {
    let mut console = warehouse();
    console.palette("halt amr77 spill").press("Tab").shows(":halt amr-77 spill").press("Enter");
    assert_eq!(sole_order(&mut console), (halt("amr-77"), Some("spill".into())));
    console.press(":").type_text("halt amr-7").shows("amr-70").press("Down Tab Enter");
    assert_eq!(console.actions(), [halt("amr-70")]);
}

#[test]
fn the_palette_shows_what_enter_will_hit() {
    let mut console = TestConsole::runaway();
    console.press(":").type_text("halt").shows("Enter: halt amr");
    console.type_text(" arm spill").shows("Enter: halt arm, with the reason \"spill\"");
    console.press("Ctrl-U").type_text("halt all").shows("Enter: halt EVERY robot");
    console.press("Ctrl-U").type_text("pause mn_4").shows("Enter: pause fetch the box on arm");
    console.press("Ctrl-U").type_text("release amr").shows("there is nothing here to release");
}

#[test]
fn marks_are_spent_by_the_action_that_used_them() {
    let mut console =
        TestConsole::new(|dock| dock.robot("tug", json!({})).until_backoff("mn_1", None));
    console.shows("H halt amr").press("Space Space").shows("H halt amr, arm").press("p").accept();
    console.lacks("marked").shows("H halt tug");
    assert_eq!(console.press("H").actions(), [halt("tug")]);

    console.press("g Space Space c n").shows("2 marked").press("c y").lacks("marked");
    warehouse().press("Space Space").shows("2 marked").press("p").lacks("marked");
    warehouse().press("*").shows("H halt 82 marked").press("5").shows("H no robot");
}

#[test]
fn what_takes_one_row_takes_the_marked_one_or_says_why_not() {
    for (key, opened) in [("e", "Edit fetch the box"), ("o", "Pursue this mission")] {
        let mut console =
            TestConsole::new(|dock| dock.robot("tug", json!({})).failing_mission("mn_1", None));
        console
            .press("Space Space")
            .press(key)
            .shows("this takes one row, and 2 are marked")
            .lacks(opened);
        console.press("Esc g Space G").press(key).shows(opened);
    }
}

#[test]
fn a_robot_can_be_halted_by_its_id_before_its_runner_has_answered() {
    let mut console = TestConsole::empty();
    console.update("dock", Update::Added { address: "ws://127.0.0.1:7000".into() });
    assert_eq!(
        sole_order(console.palette("halt rover spill")),
        (halt("rover"), Some("spill".into()))
    );
}
