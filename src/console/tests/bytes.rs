//! Keys as terminals deliver them: split, joined, pasted without brackets, and in other layouts.

use super::*;
use crate::console::keyboard::{Decoder, SILENCES_MS};

const F9: &[u8] = b"\x1b[20~";
const LONG: u64 = 2_000;

/// Decodes `reads`, each of which is some bytes and the milliseconds of silence after them.
fn decode(reads: &[(&[u8], u64)]) -> Vec<InputEvent> {
    let (mut decoder, mut typed) = (Decoder::default(), Vec::new());
    for (bytes, silent_ms) in reads {
        typed.extend(decoder.feed(bytes));
        typed.extend(
            SILENCES_MS.into_iter().filter(|ms| ms <= silent_ms).flat_map(|ms| decoder.silence(ms)),
        );
    }
    typed
}

fn events(reads: &[(&[u8], u64)]) -> Vec<Event> {
    let events = decode(reads).into_iter().filter_map(|typed| match typed {
        InputEvent::Event(event) => Some(event),
        _ => None,
    });
    events.collect()
}

impl TestConsole {
    fn read(&mut self, reads: &[(&[u8], u64)]) -> &mut Self {
        self.take(decode(reads))
    }

    pub fn burst(&mut self, text: &str) -> &mut Self {
        self.read(&[(text.as_bytes(), LONG)])
    }
}

/// A console on which every kind of start command is only a key or two away.
fn all_stopped() -> TestConsole {
    TestConsole::new(|dock| {
        dock.failing_mission("mn_1", Some(1)).budget("paused", 2, 5).until_backoff("mn_2", Some(2));
        dock.control("mn_2", json!({"paused": true})).robot("amr", halted())
    })
}

#[test]
fn a_pasted_word_confirms_no_dialog() {
    assert_eq!(all_stopped().burst("Ready").shows("y came too fast").actions(), []);
    assert_eq!(TestConsole::runaway().burst("check battery").actions(), []);
    assert_eq!(all_stopped().press("R").burst("yes, go on").actions(), []);
    assert_eq!(all_stopped().read(&[(b"Read", 200), (b"y", LONG)]).actions(), []);
    let slowly =
        Vec::from_iter(b"Ready".chunks(1).map(|byte| (byte, 10)).chain([(&b""[..], LONG)]));
    assert_eq!(all_stopped().read(&slowly).actions(), []);

    let release = Action::ReleaseRobot { robot_id: "amr".into() };
    assert_eq!(all_stopped().read(&[(b"R", 60), (b"y", 60)]).actions(), [release]);
}

#[test]
fn a_dialog_takes_no_key_that_was_read_before_it_was_drawn() {
    let mut console = all_stopped();
    let now = now_at(console.dock.mono_ms);
    for typed in decode(&[(b"R", LONG), (b"y", LONG)]) {
        input::handle(&mut console.app, typed, now.mono_ms, now);
    }
    assert_eq!(console.shows("Release amr?").actions(), []);
}

#[test]
fn a_halt_in_the_same_burst_as_a_cancel_halts_and_confirms_nothing() {
    assert_eq!(TestConsole::runaway().burst("cH").actions(), [halt("amr"), halt("arm")]);
}

#[test]
fn a_stop_gets_through_whatever_came_just_before_it() {
    let before: [&[u8]; 5] = [b"\x1b", b"\xe9", b"\xe2\x82", b"\x1b\x1b", b"\x1b[201~"];
    for (bytes, gap_ms) in
        before.into_iter().flat_map(|bytes| [0, 30, 200].map(|gap_ms| (bytes, gap_ms)))
    {
        assert_eq!(
            TestConsole::runaway().read(&[(bytes, gap_ms), (b"H", LONG)]).actions(),
            [halt("amr")],
            "{bytes:?}"
        );
        let twice = [(bytes, gap_ms), (F9, 200), (F9, LONG)];
        assert_eq!(TestConsole::runaway().read(&twice).actions(), [halt_fleet()], "{bytes:?}");
    }
}

#[test]
fn a_sequence_is_one_key_wherever_it_is_split() {
    for gap_ms in [0, 30, 100, 900] {
        for place in 1..F9.len() {
            let (start, rest) = F9.split_at(place);
            let twice = [(start, gap_ms), (rest, 200), (start, gap_ms), (rest, LONG)];
            assert_eq!(
                TestConsole::runaway().read(&twice).actions(),
                [halt_fleet()],
                "{place} {gap_ms}"
            );
        }
        for (home, place) in
            [b"\x1b[H", b"\x1bOH"].into_iter().flat_map(|home| [(home, 1), (home, 2)])
        {
            let (start, rest) = home.split_at(place);
            let mut console = TestConsole::runaway();
            console.press("j").read(&[(start, gap_ms), (rest, LONG)]).shows("H halt amr");
            assert_eq!(console.actions(), [], "{place} {gap_ms}");
        }
    }
}

#[test]
fn esc_still_takes_back_the_first_press_and_a_bracket_after_it_is_a_key() {
    assert_eq!(TestConsole::runaway().read(&[(F9, 200), (b"\x1b", 200), (F9, LONG)]).actions(), []);
    let typed = events(&[(b"\x1b", 300), (b"[", 300), (b"H", LONG)]);
    assert_eq!(typed, ["Esc", "[", "H"].map(|name| Event::Key(key(name))));
}

#[test]
fn a_paste_that_lost_its_end_mark_swallows_no_stop() {
    let paste: &[u8] = b"\x1b[200~Hold on";
    for gap_ms in [0, 200, LONG] {
        assert_eq!(
            TestConsole::runaway().read(&[(paste, gap_ms), (F9, 80), (F9, LONG)]).actions(),
            [halt_fleet()]
        );
    }
    assert_eq!(
        TestConsole::runaway().read(&[(paste, LONG), (b"H", LONG)]).actions(),
        [halt("amr")]
    );
}

#[test]
fn a_paste_that_is_only_held_up_stays_one_paste() {
    let reads: [(&[u8], u64); 4] =
        [(b"\x1b[200~Hold ", LONG), (b"Here", 50), (b"\x1b[2", 50), (b"01~", LONG)];
    assert_eq!(events(&reads), [Event::Paste("Hold Here".into())]);
    let huge = [b"\x1b[200~", &*vec![b'H'; 6 << 20], b"\x1b[201~j"].concat();
    let typed = events(&Vec::from_iter(huge.chunks(4_096).map(|chunk| (chunk, 0))));
    assert!(matches!(&typed[..], [Event::Paste(text), Event::Key(_)] if text.len() < 6 << 20));
}

#[test]
fn a_stop_in_caps_lock_stops_and_in_another_layout_says_why_not() {
    let mission_id = || "mn_4".to_owned();
    assert_eq!(
        TestConsole::runaway().burst("P").actions(),
        [Action::PauseMission { mission_id: mission_id() }]
    );
    assert_eq!(
        TestConsole::runaway().burst("C").burst("Y").actions(),
        [Action::CancelMission { mission_id: mission_id() }]
    );
    TestConsole::runaway().burst("h").shows("nothing was sent: H halts");
    TestConsole::runaway().burst("\u{437}").shows("is another keyboard layout on?");
    TestConsole::runaway().burst("c").burst("\u{43d}").shows("is another keyboard layout on?");
    TestConsole::runaway().read(&[(b"\xda", LONG)]).shows("a key could not be read");
    assert_eq!(all_stopped().burst("R").burst("Y").shows("is Caps Lock on?").actions(), []);
}

#[test]
fn each_terminals_spelling_of_a_key_is_read() {
    for (bytes, name) in [
        ("\x1b[A", "Up"),
        ("\x1bOB", "Down"),
        ("\x1b[1;5C", "Ctrl-Right"),
        ("\x1b[1~", "Home"),
        ("\x1b[8~", "End"),
        ("\x1b[6~", "PageDown"),
        ("\x1bOP", "F1"),
        ("\x1b[[E", "F5"),
        ("\x1b[17~", "F6"),
        ("\x1b[20;2~", "F9"),
        ("\x1b[24~", "F12"),
        ("\x13", "Ctrl-S"),
        ("\x7f", "Backspace"),
        ("\x1bb", "Alt-b"),
        ("\u{1f916}", "\u{1f916}"),
    ] {
        let [Event::Key(key)] = events(&[(bytes.as_bytes(), LONG)])[..] else { panic!("{name}") };
        assert_eq!(crate::console::bindings::key_name(key), name);
    }
    // In the older encoding of a click, column 40 is the byte `H`, which is also the halt key.
    for click in ["\x1b[<0;40;3M\x1b[<0;40;3m", "\x1b[M H#\x1b[M#H#"] {
        let typed = events(&[(click.as_bytes(), LONG)]);
        assert!(
            matches!(typed[..], [Event::Mouse(at)] if (at.column, at.row) == (39, 2)),
            "{typed:?}"
        );
    }
}

#[test]
fn no_burst_of_bytes_starts_anything() {
    let pieces = [
        "R",
        "r",
        "o",
        "b",
        "e",
        "c",
        "y",
        "y",
        "y",
        "Y",
        "n",
        "5",
        "2",
        "3",
        "j",
        " ",
        "*",
        "\r",
        "\t",
        "\x13",
        "\x1b",
        "\x1b[",
        "\x1b[200~",
        "\x1b[201~",
        "\x1b[20~",
        "\x1b[<0;5;5M",
        ":release all\r",
        ":resume\r",
        "Ready",
    ];
    let (mut dialogs, mut starts_by_hand) = (0, 0);
    for seed in 0..1_500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = Vec::new();
        for _ in 0..random.usize(2..14) {
            match random.u8(..8) {
                0 => bytes.push(random.u8(..)),
                _ => bytes.extend(random.choice(pieces).unwrap().bytes()),
            }
        }
        // Split the text into reads at random. A frame is drawn after each key, with or without a
        // dialog.
        let mut reads = Vec::from_iter(
            bytes.chunks(random.usize(1..20)).map(|chunk| (chunk, random.u64(..25))),
        );
        reads.push((b"", LONG));
        let mut console = all_stopped();
        console.press(random.choice(["", "", "R", "r", "b", "o", "2 j e Ctrl-S"]).unwrap());
        let is_one_key =
            events(&reads).iter().filter(|event| !matches!(event, Event::Mouse(_))).count() == 1;
        let started =
            console.read(&reads).actions().into_iter().find(|action| !action.method().is_stop());
        assert!(
            started.is_none() || is_one_key,
            "seed {seed}: {:?} sent {started:?}",
            bytes.escape_ascii().to_string()
        );
        dialogs +=
            usize::from(console.app.overlays.last().is_some_and(|overlay| overlay.is_dialog()));
        starts_by_hand +=
            console.press("y").actions().iter().filter(|action| !action.method().is_stop()).count();
    }
    assert!(
        dialogs > 300 && starts_by_hand > 200,
        "too few came near a start: {dialogs}, {starts_by_hand}"
    );
}
