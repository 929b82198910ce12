//! Long lists are built only as far as the operator scrolls.

use super::*;
use crate::console::{
    actions,
    bindings::UiAction,
    list::{MissionKey, Row},
    navigate,
};

const MISSIONS: usize = 500;

fn long_past() -> TestConsole {
    let mut console = TestConsole::new(|dock| {
        for number in 0..MISSIONS {
            let id = format!("m{number}");
            dock.start(&id, None).wait(10).finish(&id, "ok");
            dock.emit("notice", json!({"level": "info", "message": format!("line {number}.")}));
        }
        dock
    });
    console.press("2");
    console
}

fn row(id: &str) -> Row {
    Row::Mission(MissionKey { runner: "dock".into(), id: id.into() })
}

#[test]
fn a_long_list_is_made_only_as_far_as_the_operator_goes() {
    let mut console = long_past();
    assert!(console.shows(" 1/500").app.ui.list().rows.len() < MISSIONS / 5);
    (0..20).for_each(|_| _ = console.press("PageDown"));
    assert_eq!(console.shows(" 161/500").app.ui.list().selected(), Some(&row("m339")));
    assert_eq!(console.press("End").shows(" 500/500").app.ui.list().selected(), Some(&row("m0")));
    console.press("5").shows(" 1/501").shows("line 499.").press("End").shows("line 0.");
}

#[test]
fn a_jump_a_filter_and_marks_reach_the_whole_of_a_long_list() {
    let mut console = long_past();
    navigate::reveal(&mut console.app.ui, row("m100"));
    console.shows(" 400/500").press("Home /").type_text("m7").press("Enter").shows(" 1/11");
    let mut console = long_past();
    actions::perform(&mut console.app, UiAction::MarkAll, None);
    assert_eq!(console.shows("500 marked").app.ui.list().chosen().len(), MISSIONS);
}

#[test]
fn the_selection_outlasts_a_burst_that_pushes_it_down_the_list() {
    let mut console = long_past();
    console
        .then(|dock| (0..300).fold(dock, |dock, number| dock.start(&format!("n{number}"), None)));
    assert_eq!(console.shows(" 301/800").app.ui.list().selected(), Some(&row("m499")));
}
