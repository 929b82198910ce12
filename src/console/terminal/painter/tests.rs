//! Checks the painter's bytes against an emulated terminal.

use proptest::prelude::*;
use ratatui::{layout::Rect, style::Style};

use super::*;

const AREA: Rect = Rect::new(0, 0, 40, 9);
const TEXTS: [&str; 6] = ["a", "long text", "機械", "e\u{301}━", "     ", "x 機"];
const STYLES: [Style; 5] = [
    Style::new(),
    Style::new().bold().red(),
    Style::new().dim(),
    Style::new().reversed().underlined(),
    Style::new().fg(Color::Indexed(81)).bg(Color::Rgb(1, 2, 3)),
];

/// Random frames, whose rows are made of pieces that each have a text and a style.
fn frames() -> impl Strategy<Value = Buffer> {
    let row = prop::collection::vec((0..TEXTS.len(), 0..STYLES.len()), 0..12);
    prop::collection::vec(row, usize::from(AREA.height)).prop_map(|rows| {
        let mut frame = Buffer::empty(AREA);
        for (y, pieces) in (0..).zip(rows) {
            pieces.into_iter().fold(0, |x, (text, style)| {
                frame.set_stringn(x, y, TEXTS[text], usize::MAX, STYLES[style]).0
            });
        }
        frame
    })
}

fn emulated(colour: Color) -> vt100::Color {
    match colour {
        Color::Red => vt100::Color::Idx(1),
        Color::Indexed(index) => vt100::Color::Idx(index),
        Color::Rgb(red, green, blue) => vt100::Color::Rgb(red, green, blue),
        _ => vt100::Color::Default,
    }
}

/// A painter, and an emulated terminal that receives its bytes.
struct EmulatedTerminal(Painter, vt100::Parser);

impl EmulatedTerminal {
    fn new() -> Self {
        let size = |cells: u16| cells.try_into().unwrap();
        Self(Painter::default(), vt100::Parser::new(size(AREA.height), size(AREA.width), 0))
    }

    /// Returns whether the whole frame was sent, and how many bytes were.
    fn send(&mut self, frame: &Buffer, limit: usize) -> (bool, usize) {
        let mut out = String::new();
        let is_whole = self.0.paint_within(frame, &mut out, limit);
        assert!(out.len() <= limit);
        self.1.process(out.as_bytes());
        (is_whole, out.len())
    }

    #[track_caller]
    fn assert_shows(&self, frame: &Buffer) {
        for place in AREA.positions() {
            let (wanted, got) = (&frame[place], self.1.screen().cell(place.y, place.x).unwrap());
            assert_eq!(got.contents().trim(), wanted.symbol().trim(), "{place}");
            if !got.is_wide_continuation() {
                assert_eq!(got.bgcolor(), emulated(wanted.bg));
                assert_eq!(got.inverse(), wanted.modifier.contains(Modifier::REVERSED));
            }
            if wanted.symbol() != " " {
                assert_eq!(got.fgcolor(), emulated(wanted.fg));
                assert_eq!(got.bold(), wanted.modifier.contains(Modifier::BOLD));
            }
        }
    }
}

/// A frame of random letters. `row` gives each row's seed, and how many letters it skips.
fn page(row: impl Fn(u16) -> (u64, usize)) -> Buffer {
    Buffer::with_lines((0..AREA.height).map(row).map(|(number, skipped)| {
        let mut random = fastrand::Rng::with_seed(number);
        let letters = std::iter::repeat_with(move || random.alphabetic());
        String::from_iter(letters.skip(skipped).take(AREA.width.into()))
    }))
}

#[test]
fn text_that_has_moved_is_not_sent_again() {
    let still = page(|y| (y.into(), 0));
    let scrolled = page(|y| (if (2..7).contains(&y) { y + 1 } else { y }.into(), 0));
    let grown = page(|y| (if (2..7).contains(&y) { y - 1 } else { y }.into(), 0));
    let lanes = page(|y| (y.into(), if y < 4 { 2 } else { 0 }));
    for moved in [scrolled, grown, lanes] {
        let mut line = EmulatedTerminal::new();
        line.send(&still, 1_000);
        let cost = line.0.cost(&moved);
        assert!(cost < 80);
        assert_eq!(line.send(&moved, cost), (true, cost));
        line.assert_shows(&moved);
    }
}

#[test]
fn a_page_that_has_no_room_is_never_mixed_with_the_one_before() {
    let (mut old, new) = (page(|y| (y.into(), 0)), page(|y| (u64::from(y) + 100, 0)));
    old.set_string(0, 3, format!("|{:38}|", ""), Style::new());
    let mut line = EmulatedTerminal::new();
    line.send(&old, 1_000);
    assert!(!line.send(&new, 150).0);
    let mut shown = 0;
    for (y, text) in (0..).zip(line.1.screen().contents().lines()).filter(|(_, t)| !t.is_empty()) {
        assert_eq!(text, String::from_iter(row(&new, y).iter().map(Cell::symbol)));
        shown += 1;
    }
    assert_eq!(shown, 2);
}

proptest! {
    #![proptest_config(crate::testing::seeded(100))]

    #[test]
    fn a_terminal_ends_up_with_the_last_frame_however_others_were_cut(
        cut in prop::collection::vec((frames(), 0..1_500_usize), 0..4),
        last in frames(),
        moved_rows in 0..3_usize,
    ) {
        let mut line = EmulatedTerminal::new();
        cut.iter().for_each(|(frame, limit)| _ = line.send(frame, *limit));
        let mut moved = last.clone();
        moved.content.rotate_left(moved_rows * usize::from(AREA.width));
        for frame in [&last, &moved] {
            prop_assert!((0..100).any(|_| line.send(frame, MAX_WHOLE_ROW).0));
            prop_assert_eq!(line.send(frame, MAX_WHOLE_ROW), (true, 0));
            line.assert_shows(frame);
        }
    }

    #[test]
    fn each_whole_frame_is_shown_as_it_is(frames in prop::collection::vec(frames(), 1..4)) {
        let mut line = EmulatedTerminal::new();
        for frame in frames {
            let mut out = String::new();
            line.0.paint(&frame, &mut out);
            line.1.process(out.as_bytes());
            line.assert_shows(&frame);
        }
    }
}

#[test]
fn a_symbol_that_the_terminal_takes_to_be_narrow_leaves_nothing_behind() {
    let mut line = EmulatedTerminal::new();
    for text in ["abc", "⚠\u{fe0f}c"] {
        let mut frame = Buffer::empty(AREA);
        frame.set_string(0, 0, text, Style::new());
        line.send(&frame, usize::MAX);
    }
    assert!(!line.1.screen().contents().contains('b'), "{}", line.1.screen().contents());
}
