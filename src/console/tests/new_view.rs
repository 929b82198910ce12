//! A view that is defined in this one file gets a tab, a key, help, a filter and commands.

use super::*;
use crate::console::{
    keymap::Keymap,
    list::CustomKey,
    prelude::*,
    views::VIEWS,
    widgets::{heading, row_start, visible_rows},
};

/// Forty numbered spills, all of them beside the robot `amr`.
struct SpillsTab;

impl View for SpillsTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId("spills"),
            title: "Spills",
            keys: &["9"],
            help: "Spills to mop up",
            when_empty: "No spills.",
        }
    }

    fn rows(&self, _: &UiState, limit: usize) -> (Vec<Row>, usize) {
        let row = |number| Row::Custom(CustomKey { kind: "spill", name: "amr".into(), number });
        ((1..=40).take(limit).map(row).collect(), 40)
    }

    fn search_text(&self, _: &UiState, row: &Row) -> Option<String> {
        let Row::Custom(key) = row else { return None };
        Some(format!("spill {}.", key.number))
    }

    fn targets(&self, _: &UiState, row: &Row) -> Vec<Row> {
        let Row::Custom(key) = row else { return Vec::new() };
        vec![Row::Robot(key.name.to_string())]
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        let rows = visible_rows(ui, canvas, area);
        canvas.line(&mut area, heading(&[("SPILL", 12)]));
        for row in rows {
            let name = plain(self.search_text(ui, row).unwrap());
            canvas.line(&mut area, row_start(ui, row, name, 12));
        }
    }
}

fn with_spills() -> TestConsole {
    let views = Vec::leak([VIEWS, &[&SpillsTab]].concat());
    let keys = Keymap::new(views.iter().map(|view| view.info()));
    let mut console = TestConsole::empty();
    let settings = Settings { keys, ..Settings::default() };
    console.app.ui = UiState::new(views, settings, jiff::tz::TimeZone::UTC, Size::new(80, 24));
    let connection = console.dock.connection();
    console.connect("dock", connection);
    console
}

#[test]
fn a_new_view_has_a_tab_a_key_and_a_place_in_the_help_and_the_palette() {
    let mut console = with_spills();
    let last = VIEWS.last().unwrap().info();
    let tabs = format!("{} {} 9 Spills", last.keys[0], last.title);
    console.shows(&tabs).press("9").shows("spill 1.").press("1").lacks("spill 1.");
    console.palette("spills").shows("spill 1.").press("? Space").shows("Spills to mop up");
}

#[test]
fn a_new_view_scrolls_filters_and_aims_commands_at_its_targets() {
    let mut console = with_spills();
    console.press("9 End").shows("spill 40.").lacks("spill 1.");
    console.press("Up").shows("spill 40.").shows(" 39/40");
    console.press("/").type_text("17").press("Enter").shows(" 1/1").shows("H halt amr");
    assert_eq!(console.press("Space").shows("1 marked").press("H").actions(), [halt("amr")]);
}
