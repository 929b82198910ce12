//! Editing a mission and running it again.

use insta::assert_snapshot;

use super::*;
use crate::protocol::RefusalCode;

fn failed() -> TestConsole {
    TestConsole::new(|dock| dock.failing_mission("mn_1", None))
}

fn glass_to_box(console: &mut TestConsole) -> &mut TestConsole {
    console.press("e End").press(&"Left ".repeat(r#"", "seconds": 1},"#.len()));
    console.press(&"Backspace ".repeat(5)).type_text("box")
}

#[test]
fn an_edit_reruns_from_the_failed_step_on_recorded_outputs() {
    let mut console = failed();
    assert_snapshot!("editor", glass_to_box(&mut console).screen());
    assert_snapshot!("review", console.press("Ctrl-S").screen());
    let commands = console.press("y y").accept();
    let [OutgoingCommand { action: Action::RunMission { mission, rerun_of }, .. }] = &commands[..]
    else {
        panic!("{commands:?}")
    };
    let steps = &mission.json().value()["steps"];
    assert_eq!(
        (&steps[0]["inputs"]["object"], &steps[1]["inputs"]["x"]),
        (&json!("box"), &json!(4))
    );
    assert_eq!((mission.steps().len(), rerun_of.as_deref()), (2, Some("mn_1")));
    assert!(console.app.overlays.is_empty());
}

#[test]
fn an_edit_to_an_earlier_step_is_not_skipped() {
    let mut console = failed();
    let text = crate::fleet::script::fetch_the_box().to_string().replace(r#""x":4"#, r#""x":2"#);
    console.press("e").app.edited(Ok(text));
    console.press("Ctrl-S").shows("STARTS HERE    shelf");
}

#[test]
fn mistakes_are_shown_as_they_are_typed_and_do_not_run() {
    let mut console = failed();
    console.press("e").type_text("}").shows("error").press("Ctrl-S").shows("cannot run until");
    let text = crate::fleet::script::fetch_the_box().to_string().replace("arm", "army");
    console.app.edited(Ok(text));
    assert_eq!(console.shows("army").press("Ctrl-S y").shows("it has errors").actions(), []);
}

#[test]
fn enter_does_not_run_and_says_what_does() {
    assert_eq!(failed().press("e Ctrl-S Enter").shows("only y runs it").actions(), []);
}

#[test]
fn a_refused_run_keeps_the_draft() {
    let mut console = failed();
    let refusal = Delivery::Answered(Err(RefusalCode::Halted.because("arm is halted")));
    glass_to_box(&mut console).press("Ctrl-S y").answer(refusal);
    console.shows("refused by dock: arm is halted").press("Esc Esc");
    console.then(|dock| dock.failing_mission("mn_2", None));
    console
        .press("e")
        .shows("your kept draft")
        .shows(r#""box""#)
        .press("Ctrl-N")
        .shows(r#""glass""#);
}

#[test]
fn an_unfinished_original_is_cancelled_and_awaited() {
    let mut console = TestConsole::runaway();
    assert_eq!(glass_to_box(&mut console).press("Ctrl-S y").actions(), []);
    let stops = Vec::from_iter(console.press("c").accept().into_iter().map(|order| order.action));
    assert!(matches!(stops[..], [Action::PauseObjective { .. }, Action::CancelMission { .. }]));
    assert_eq!(console.press("y").shows("waiting for it to end").actions(), []);
    console.then(|dock| dock.budget("paused", 4, 5).finish("mn_4", "cancelled"));
    assert_eq!(console.press("y").commands()[0].1.seen.as_ref().unwrap().seq, console.dock.seq);
}
