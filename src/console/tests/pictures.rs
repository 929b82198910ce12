//! The pictures in the results of an agent's calls.

use std::io::Cursor;

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{ImageFormat, Rgb, RgbImage};
use ratatui::{layout::Rect, style::Color};

use super::*;
use crate::console::{PictureProtocol, picture, picture_loading};

fn red(width: u32, height: u32, format: ImageFormat) -> String {
    let mut file = Cursor::new(Vec::new());
    RgbImage::from_pixel(width, height, Rgb([255, 0, 0])).write_to(&mut file, format).unwrap();
    BASE64_STANDARD.encode(file.into_inner())
}

/// The last work of `arm` returned a picture of this size. `amr` is selected.
fn photographed(bytes: usize) -> TestConsole {
    TestConsole::new(|dock| {
        let event = json!({"type": "tool_result", "toolCallId": "c1", "content": "[image/png]"});
        let pictures = json!([{"picture_id": "pic_1", "mime_type": "image/png", "bytes": bytes}]);
        dock.call("c1", "ros2_camera_snapshot", "arm");
        dock.emit("agent_event", json!({"session_id": "a", "event": event, "pictures": pictures}))
    })
}

fn is_fetched(console: &mut TestConsole) -> bool {
    console.screen();
    let request = ConsoleEffect::Send("dock".into(), LinkRequest::Picture(Some("pic_1".into())));
    console.app.ui.effects.drain(..).any(|effect| effect == request)
}

fn looking_at(base64: &str) -> TestConsole {
    let mut console = photographed(100);
    console.press("Down").shows("Loading its picture");
    picture_loading::decoded(&mut console.app.ui, "pic_1", picture::decode(base64));
    console
}

#[test]
fn a_picture_is_fetched_once_and_only_when_it_is_looked_at() {
    let mut console = photographed(100);
    assert!(!is_fetched(&mut console));
    assert!(is_fetched(console.press("Down")));
    assert!(!is_fetched(&mut console));
}

#[test]
fn the_inspector_shows_the_picture_of_a_step() {
    let mut console = TestConsole::new(|dock| {
        let picture = json!({"picture_id": "pic_1", "mime_type": "image/png", "bytes": 100});
        let result = json!({"id": "look", "status": "error", "picture": picture});
        let entry = json!({"mission_id": "mn_1", "started_at": 0, "step_index": 0, "step_total": 3,
            "result": result});
        dock.start("mn_1", None).dispatch("mn_1", 0, 1).emit("transcript", json!({"entry": entry}))
    });
    console.app.ui.settings.low_bandwidth = true;
    assert!(!is_fetched(console.press("2")));
    assert!(is_fetched(console.press("Enter")));
}

#[test]
fn it_is_drawn_in_half_blocks_and_one_key_saves_it() {
    for (format, extension) in [(ImageFormat::Png, "png"), (ImageFormat::Jpeg, "jpg")] {
        let mut console = looking_at(&red(64, 48, format));
        console.shows("64×48 pixels").shows("▀▀▀▀");
        let frame = console.app.draw();
        let cell = frame.content.iter().find(|cell| cell.symbol() == "▀").unwrap();
        assert_eq!([cell.fg, cell.bg], [Color::Indexed(196); 2]);
        let saved = console.press("D").app.ui.effects.pop();
        assert!(matches!(saved, Some(ConsoleEffect::SavePicture(it)) if it.extension == extension));
    }
}

#[test]
fn a_terminal_that_has_pixels_gets_them_unless_a_dialog_is_open() {
    let mut console = looking_at(&red(64, 48, ImageFormat::Png));
    console.app.ui.settings.pictures = Some(PictureProtocol::Kitty);
    assert!(console.lacks("▀").app.pixels.is_some());
    assert!(console.press("?").lacks("\x1b").app.pixels.is_none());
    let decoded = picture::decode(&red(64, 48, ImageFormat::Png)).unwrap();
    let sequence = PictureProtocol::Kitty.draw(&decoded, Rect::new(4, 2, 20, 10));
    assert!(sequence.starts_with("\x1b7\x1b[3;5H\x1b_Ga=T,f=100,C=1,q=2,c=20,r=10,m=0;iVBOR"));
    let in_tmux = |name: &str| Some(if name == "TERM" { "xterm-kitty" } else { "set" }.into());
    assert_eq!(PictureProtocol::of_terminal(in_tmux), None);
}

#[test]
fn a_huge_or_broken_picture_gets_a_message() {
    let png = red(64, 48, ImageFormat::Png);
    looking_at(&red(9_000, 1, ImageFormat::Png)).shows("over the limit of 8192 pixels");
    looking_at(&png[..80]).shows("cannot be shown: it is broken").press("D").shows("NOT SAVED");
    looking_at("aGVsbG8=").shows("neither JPEG nor PNG");
    looking_at("\x1b[2J").shows("not base64");
    let mut console = photographed(9 << 20);
    assert!(!is_fetched(console.press("Down")));
    console.shows("over the limit of 8 MiB");
}

#[test]
fn a_picture_of_any_shape_fits_a_screen_of_any_size() {
    for (width, height) in [(1, 1), (4_000, 1), (1, 4_000)] {
        let mut console = looking_at(&red(width, height, ImageFormat::Png));
        for (columns, rows) in itertools::iproduct!([1, 3, 9, 80], [1, 6, 9, 10, 24]) {
            assert_eq!(
                console.resize(columns, rows).screen().split('\n').count(),
                usize::from(rows)
            );
        }
    }
}
