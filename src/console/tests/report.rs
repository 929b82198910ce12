//! The Report view.

use super::*;

#[test]
fn it_sums_up_the_shift_and_each_row_leads_to_its_missions() {
    let mut console = TestConsole::runaway();
    console.then(|dock| dock.command("c1", "robot/halt", "arm").wait(10_000));
    insta::assert_snapshot!("report", console.press("8").screen());
    insta::assert_snapshot!("report_wide", console.resize(140, 36).screen());
    for row in 0..console.app.ui.list().total {
        (0..row).fold(console.press("Home"), |console, _| console.press("Down"));
        console.press("Enter").shows("MISSION").shows("✕ failed");
        console.press("Esc").shows("failures by cause");
    }
}

#[test]
fn it_asks_for_the_history_that_its_period_needs_and_says_what_is_missing() {
    let mut console = TestConsole::empty();
    console.dock.seq = 500;
    let connection = console.dock.failing_mission("m", None).connection();
    console.app.ui.settings.low_bandwidth = true;
    connection.into_iter().for_each(|update| console.update("dock", update));
    (0..3).for_each(|_| console.update("dock", Update::Past { events: Vec::new(), more: true }));
    console.update("dock", heartbeat(console.dock.mono_ms, 0));
    console.app.ui.effects.clear();
    console.press("8").shows("INCOMPLETE: what is known of dock reaches back only to");
    console.update("dock", Update::Past { events: Vec::new(), more: true });
    let asked = ConsoleEffect::Send("dock".into(), LinkRequest::LoadPast { pages: 4 });
    assert!(console.app.ui.effects.contains(&asked));
}

#[test]
fn its_totals_are_never_cut_short_and_its_ascii_trends_have_no_digits() {
    let mut console = TestConsole::new(|dock| {
        (0..100).for_each(|n| _ = dock.failing_mission(&format!("m{n}"), None));
        dock.start("a", None).finish("a", "ok").start("b", None).finish("b", "cancelled")
    });
    console.press("8").shows("1 cancelled.\n").resize(120, 24).shows("steps failed");
    let bars = ('▁'..='█').filter_map(crate::console::glyph::in_ascii);
    assert_eq!(String::from_iter(bars), "_--===##");
}
