//! Time travel, live and on a recording.

use insta::assert_snapshot;

use super::*;
use crate::fleet::script::EPOCH;

impl TestConsole {
    pub fn file(story: impl FnOnce(&mut Script) -> &mut Script) -> Self {
        let mut console = Self::empty();
        let events = std::mem::take(&mut story(&mut console.dock).events);
        crate::console::travel::open_file(
            &mut console.app.ui,
            events.into_iter().map(|e| ("dock".into(), e)),
            &[],
        );
        console
    }

    /// Lets `ms` pass, and delivers a heartbeat from the runner.
    fn pass(&mut self, ms: u64) -> &mut Self {
        self.dock.wait(ms);
        self.update("dock", heartbeat(self.dock.mono_ms, 0));
        self
    }

    fn shown_ms(&self) -> i64 {
        self.app.ui.now.wall_ms - EPOCH
    }
}

#[test]
fn every_view_is_as_of_the_playhead() {
    let mut console = TestConsole::runaway();
    assert_snapshot!("failure", console.press("[ [").screen());
    console.press("2").shows("NOT LIVE").lacks("mn_3").press("3").shows("2/5");
    console.then(|dock| dock.emit("notice", json!({"message": "news"}))).press("5").lacks("news");
    console.press("0").lacks("NOT LIVE").shows("news").press("3").shows("4/5");
}

#[test]
fn a_frozen_view_stays_still_while_the_header_tells_of_the_present() {
    let mut console = TestConsole::runaway();
    let body = |console: &mut TestConsole| {
        Vec::from_iter(console.screen().lines().skip(4).map(String::from))
    };
    let before = body(console.press("t"));
    console.app.ui.effects.clear();
    console.then(|dock| dock.wait(2000).emit("stop_sent", json!({"robot_id": "amr", "ok": false})));
    assert!(console.app.ui.effects.contains(&ConsoleEffect::Bell));
    assert_eq!(body(console.shows("Inbox (2)").shows("2s ago")), before);
    console.dock.wait(5000);
    console.shows("dock stale 5s");
}

#[test]
fn nothing_starts_from_the_past_and_a_halt_goes_out() {
    let mut console = TestConsole::runaway();
    console.then(|dock| dock.robot("amr", halted()).budget("paused", 4, 5)).press("t");
    for start in ["r", "R", "e", "b", "o"] {
        assert_eq!(
            console.press(start).shows("nothing starts from the past").press("y").actions(),
            []
        );
    }
    assert_eq!(console.press("{ H").actions(), [halt("amr")]);
    // The playhead is at a time before the runner first reported `arm`.
    assert_eq!(console.lacks("arm").press("F9 F9").shows("NOT LIVE").actions(), [halt_fleet()]);
}

#[test]
fn a_pause_returns_to_now_and_takes_the_mission_that_runs_now() {
    let mut console = TestConsole::runaway();
    let pause = Action::PauseMission { mission_id: "mn_4".into() };
    assert_eq!(console.press("[ [ p").lacks("NOT LIVE").actions(), [pause]);
}

#[test]
fn it_steps_scrubs_and_goes_to_a_time() {
    let mut console = TestConsole::runaway();
    console
        .press(",")
        .shows("pick try 1 failed: gripper slipped")
        .press(",")
        .shows("arm began pick, try 1");
    assert_eq!(console.press(". Left Left Right").shown_ms(), 33_000);
    console.press("} .").shows("there is no later event");
    for (text, ms) in [("14:13:31", 11_000), ("-5s", 6_000), ("2026-09-21 14:13:50", 30_000)] {
        assert_eq!(console.palette(&format!("goto {text}")).shown_ms(), ms, "{text}");
    }
    assert_eq!(console.palette("goto lunch").shows("such as 14:02:11").shown_ms(), 30_000);
}

#[test]
fn it_plays_at_several_speeds_until_it_is_live() {
    let mut console = TestConsole::runaway();
    assert_eq!(console.press("{ t").pass(1000).shown_ms(), 1000);
    assert_eq!(console.press("> >").pass(1000).shows("playing ×4").shown_ms(), 5000);
    assert_eq!(console.press("< < <").pass(1000).shown_ms(), 5500);
    assert_eq!(console.press("t").pass(1000).shown_ms(), 5500);
    console.press("> > > > >").pass(2000).lacks("NOT LIVE").shows("caught up");
}

#[test]
fn a_past_that_is_not_all_loaded_says_so_and_is_asked_for() {
    let mut console = TestConsole::empty();
    let old = std::mem::take(&mut console.dock.failing_mission("old", None).events);
    console.dock.robot("amr", json!({})).wait(5000);
    console.dock.connection().into_iter().for_each(|update| console.update("dock", update));
    (0..3).for_each(|_| console.update("dock", Update::Past { events: Vec::new(), more: true }));
    console.press("{").shows("PARTIAL");
    assert!(
        console
            .app
            .ui
            .effects
            .contains(&ConsoleEffect::Send("dock".into(), LinkRequest::LoadPast { pages: 1 }))
    );
    console.update("dock", Update::Past { events: old, more: false });
    console.lacks("PARTIAL").press("[").shows("fetch the box failed: pick");
}

#[test]
fn a_runner_that_had_gone_quiet_is_not_live_in_the_past_either() {
    let mut console = TestConsole::runaway();
    console.dock.wait(12_000);
    console.press("t").shows("no data for 12s").press("[").lacks("no data for");
}

#[test]
fn a_file_opens_at_its_end_plays_from_its_start_and_has_no_controls() {
    let mut console =
        TestConsole::file(|dock| dock.failing_mission("m", None).wait(3_600_000).start("n", None));
    assert_snapshot!("file", console.screen());
    assert_eq!(console.press("H").shows("this is a recording").press("p c F9 F9 e").actions(), []);
    console.press("t").dock.wait(2000);
    assert_eq!(console.shows("playing ×1").shown_ms(), 2000);
    console.dock.wait(9000);
    assert_eq!(console.shows("playing").shown_ms(), 11_000);
    console.dock.wait(250);
    assert_eq!(console.shows("playing").shown_ms(), 3_609_000, "the hour's silence is skipped");
    console.dock.wait(9000);
    console.shows("frozen").press("?").lacks("Halt");
}

#[test]
fn a_time_off_the_event_store_says_where_the_event_store_ends() {
    let mut console = TestConsole::runaway();
    console.palette("goto 14:00").shows("nothing is known before 2026-09-21 14:13:20");
    console.palette("goto 15:00").shows("nothing is known after 2026-09-21 14:13:5");
}

#[test]
fn a_time_of_day_may_be_on_either_side_of_midnight() {
    const HOUR: i64 = 3_600_000;
    let mut console = TestConsole::file(|dock| {
        dock.failing_mission("m", None).wait(12 * HOUR as u64).start("n", None)
    });
    assert_eq!(console.palette("goto 23:13:20").shown_ms(), 9 * HOUR);
    assert_eq!(console.palette("goto 0:13:20").shown_ms(), 10 * HOUR);
}

#[test]
fn a_time_before_what_is_loaded_is_reached_as_history_comes() {
    let mut console = TestConsole::empty();
    let old = std::mem::take(&mut console.dock.failing_mission("old", None).events);
    console.dock.wait(60_000).robot("amr", json!({})).wait(5000);
    console.dock.connection().into_iter().for_each(|update| console.update("dock", update));
    console.palette("goto 14:13:22").shows("PARTIAL").lacks("nothing is known");
    console.update("dock", Update::Past { events: old, more: true });
    assert_eq!(console.shown_ms(), 2000);
}

#[test]
fn a_log_line_leads_to_its_moment_and_its_subject() {
    fn story(dock: &mut Script) -> &mut Script {
        dock.until_backoff("mn_1", None).command("c1", "mission/cancel", "mn_1");
        dock.finish("mn_1", "cancelled").wait(1000).robot("arm", halted());
        dock.command("c2", "robot/halt", "arm").wait(60_000).robot("arm", json!({}))
    }
    for mut console in [TestConsole::file(story), TestConsole::new(story)] {
        console.press("5 /").type_text("by bo").press("Enter").shows("Enter go there");
        assert_eq!(console.press("Enter").shows("arm halted by ana").shown_ms(), 6000);
        assert_eq!(console.press("5 Down Enter").shows("MISSION").shows("mn_1").shown_ms(), 5000);
    }
}
