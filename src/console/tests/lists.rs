use super::*;
use crate::console::{
    keymap::{Act, View},
    list::{MissionKey, Row},
};

const MISSIONS: usize = 500;

fn long_past() -> Desk {
    let mut desk = Desk::new(|dock| {
        for number in 0..MISSIONS {
            let id = format!("m{number}");
            dock.start(&id, None).wait(10).finish(&id, "ok");
            dock.emit("notice", json!({"level": "info", "message": format!("line {number}.")}));
        }
        dock
    });
    desk.press("2");
    desk
}

fn row(id: &str) -> Row {
    Row::Mission(MissionKey { runner: "dock".into(), id: id.into() })
}

#[test]
fn a_long_list_is_made_only_as_far_as_the_operator_goes() {
    let mut desk = long_past();
    assert!(desk.shows(" 1/500").app.list().rows.len() < MISSIONS / 5);
    (0..20).for_each(|_| _ = desk.press("PageDown"));
    assert_eq!(desk.shows(" 161/500").app.list().selected(), Some(&row("m339")));
    assert_eq!(desk.press("End").shows(" 500/500").app.list().selected(), Some(&row("m0")));
    desk.press("5").shows(" 1/501").shows("line 499.").press("End").shows("line 0.");
}

#[test]
fn a_jump_a_filter_and_marks_reach_the_whole_of_a_long_list() {
    let mut desk = long_past();
    desk.app.reveal(View::Missions, row("m100"));
    desk.shows(" 400/500").press("Home /").type_text("m7").press("Enter").shows(" 1/11");
    let mut desk = long_past();
    desk.app.act(Act::MarkAll, None);
    assert_eq!(desk.shows("500 marked").app.list().chosen().len(), MISSIONS);
}

#[test]
fn the_selection_outlasts_a_burst_that_pushes_it_down_the_list() {
    let mut desk = long_past();
    desk.then(|dock| (0..300).fold(dock, |dock, number| dock.start(&format!("n{number}"), None)));
    assert_eq!(desk.shows(" 301/800").app.list().selected(), Some(&row("m499")));
}
