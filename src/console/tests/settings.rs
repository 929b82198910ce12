//! Keys, themes, ASCII, the mouse and read-only consoles.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use insta::assert_snapshot;
use ratatui::style::Color;

use super::*;
use crate::{
    console::{Keymap, Theme, glyph, theme::Tone},
    protocol::rpc::Role,
};

fn keymap(overrides: &[(&str, &str)]) -> Result<Keymap, String> {
    let keys = |keys: &str| Vec::from_iter(keys.split_whitespace().map(String::from));
    let owned = Vec::from_iter(overrides.iter().map(|(name, written)| (*name, keys(written))));
    let overrides = Vec::from_iter(owned.iter().map(|(name, keys)| (*name, &keys[..])));
    Settings::default().keys.with(&overrides).map_err(|mistake| mistake.message)
}

#[test]
fn dispatch_hints_help_and_dialogs_follow_the_users_keys() {
    let mut console = TestConsole::runaway();
    console.app.ui.settings.keys = keymap(&[("halt", "X space"), ("halt-all", "ctrl-x")]).unwrap();
    assert_eq!(console.shows("X halt").press("H F9 F9").actions(), []);
    assert_eq!(console.press("Space").actions(), [halt("amr")]);
    console.press("?").shows("X Space").shows("Ctrl-X").press("Esc c").shows("X cancel and halt");
    assert_eq!(console.press("Ctrl-X Ctrl-X").actions(), [halt_fleet()]);
    assert_eq!(console.app.ui.key(crate::console::bindings::UiAction::Mark), ":mark");
}

#[test]
fn a_stop_is_never_unbound_or_shadowed() {
    for (overrides, told) in [
        (&[("halt", "")][..], "halt cannot be left without a key"),
        (&[("edit", "H")], "`H` cannot be both edit and halt"),
        (&[("edit", "shift-h")], "`H` cannot be both edit and halt"),
        (&[("review", "f9")], "`F9` cannot be both review and halt-all"),
        (&[("halt-all", "ctrl-s")], "cannot be both halt-all and review"),
        (&[("halt-all", "Z")], "works while you type"),
        (&[("halt", "y")], "works in the cancel dialog"),
        (&[("halt", "ctrl-m")], "not every terminal"),
        (&[("halt", "ctrl-shift-x")], "not every terminal"),
        (&[("halt", "shift-f2")], "not every terminal"),
        (&[("halt", "a-b")], "is not a key; write one character"),
        (&[("stop", "x")], "there are halt, halt-all, pause"),
        (&[("save", "w"), ("edit", "w")], "cannot be both"),
    ] {
        let message = keymap(overrides).unwrap_err();
        assert!(message.contains(told), "{overrides:?}: {message}");
    }
    assert!(keymap(&[("halt", "p"), ("pause", "H")]).is_ok());
    assert!(keymap(&[("log", "L")]).is_ok());
}

#[test]
fn a_read_only_console_shows_no_control() {
    let mut console = TestConsole::empty();
    console
        .dock
        .budget("paused", 1, 5)
        .robot("arm", halted())
        .start("m", Some(1))
        .dispatch("m", 0, 1);
    console.dock.control("m", json!({"paused": true}));
    let [added, _, synced] = console.dock.connection();
    let mut session = console.dock.session();
    (session.role, session.methods) = (Role::Watch, Vec::new());
    console.connect("dock", [added, Update::Connected(session), synced]);
    console.resize(200, 60);
    for keys in ["h", "F9", "Down", "2", "3", "?", "Esc :"] {
        console.press(keys);
        for control in ["H halt", "halts", "Halt", "resume", "release", "abandon", "Ctrl-S", "edit"]
        {
            console.lacks(control);
        }
    }
    assert_eq!(console.press("Esc 1 H p c y r y R y F9 F9").shows("may only watch").actions(), []);
}

#[test]
fn ascii_keeps_every_state_and_every_letter_apart() {
    use glyph::*;
    let states =
        [RUNNING, RETRYING, PAUSED, OK, FAILED, CANCELLED, HALTED, WAITING, SKIPPED, PENDING, LIVE];
    let bars =
        [BAR, BAR_START, CALL, SHORT_CALL, BACKOFF, HOLD, NO_DATA, FAILED, CANCELLED, PAUSED];
    for symbols in [&states[..], &bars] {
        let plain = symbols.iter().map(|symbol| in_ascii(*symbol).unwrap_or(*symbol));
        let plain: std::collections::HashSet<_> = plain.filter(char::is_ascii).collect();
        assert_eq!(plain.len(), symbols.len());
    }
    let mut console = TestConsole::runaway();
    console.app.ui.settings.ascii = true;
    assert_snapshot!("ascii", console.then(|dock| dock.robot("café", json!({}))).screen());
    for keys in ["2", "3", "4", "?", "Space Space Space", "Esc 1 c", "n e", "Ctrl-S", "Esc Esc ["] {
        let screen = console.press(keys).screen();
        assert!(screen.is_ascii() && !screen.contains("??"), "{screen}");
    }
}

/// The relative luminance, as WCAG defines it, of one of xterm's 256 colours.
fn luminance(colour: Color) -> f64 {
    let channels = match colour {
        Color::Indexed(grey @ 232..) => [8 + 10 * (grey - 232); 3],
        Color::Indexed(index @ 16..) => {
            [36, 6, 1].map(|step| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / step % 6)])
        }
        other => panic!("{other} depends on the terminal"),
    };
    let linear = channels.map(|channel| match f64::from(channel) / 255.0 {
        low @ ..=0.04045 => low / 12.92,
        high => ((high + 0.055) / 1.055).powf(2.4),
    });
    0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]
}

fn theme(name: &str, folder: &std::path::Path) -> Result<Theme, String> {
    Theme::load(name, folder).map_err(|error| error.to_string())
}

#[test]
fn every_role_of_a_painted_theme_can_be_read() {
    use Tone::*;
    let folder = tempfile::tempdir().unwrap();
    for (name, least) in
        [("dark", 4.5), ("light", 4.5), ("colour-blind", 4.5), ("high-contrast", 7.0)]
    {
        let theme = theme(name, folder.path()).unwrap();
        for tone in
            [Normal, Quiet, Strong, Active, Good, Warning, Alert, Alarm, Selected, Key, Past]
        {
            let style = theme.style(Normal).patch(theme.style(tone));
            let [text, ground] = [style.fg, style.bg].map(|c| luminance(c.unwrap()) + 0.05);
            assert!(text.max(ground) / text.min(ground) >= least, "{name} {tone:?}");
        }
        let mut console = TestConsole::runaway();
        console.app.ui.settings.theme = theme;
        let frame = console.press("e").app.draw();
        assert!(frame.content.iter().all(|cell| ![cell.fg, cell.bg].contains(&Color::Reset)));
    }
}

#[test]
fn a_theme_file_changes_the_roles_that_it_names() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("themes")).unwrap();
    let load = |name: &str, text: &str| {
        std::fs::write(folder.path().join(format!("themes/{name}.toml")), text).unwrap();
        theme(name, folder.path())
    };
    let dark = load("dark", "\u{feff}alert = { fg = '#ff0080' }\r\n").unwrap();
    assert_eq!(dark.style(Tone::Alert).fg, Some(Color::Rgb(255, 0, 128)));
    assert_eq!(dark.style(Tone::Normal).bg, Some(Color::Indexed(234)));
    assert_eq!(load("mine", "").unwrap().style(Tone::Alert).fg, Some(Color::Red));
    for (text, told) in [
        ("\nalert = { fg = 'rouge' }", "mine.toml:2: a colour is 0 to 255"),
        ("alert = { fg = 256 }", "mine.toml:1: a colour is 0 to 255"),
        ("\n\ndanger = {}", "mine.toml:3: unknown variant `danger`, expected one of `normal`"),
        ("alert = { blink = true }", "expected one of `fg`, `bg`"),
    ] {
        let message = load("mine", text).unwrap_err();
        assert!(message.contains(told), "{message}");
    }
    assert!(theme("nope", folder.path()).unwrap_err().contains("light, mine, monochrome"));
}

impl TestConsole {
    fn mouse(&mut self, kind: MouseEventKind, text: &str) -> &mut Self {
        let screen = self.screen();
        let mut places = (0..)
            .zip(screen.lines())
            .filter_map(|(row, line)| Some((line[..line.find(text)?].chars().count() as u16, row)));
        let (column, row) = places.next().unwrap();
        self.input(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
    }

    fn click(&mut self, text: &str) -> &mut Self {
        self.mouse(MouseEventKind::Down(MouseButton::Left), text)
    }
}

#[test]
fn the_mouse_selects_and_scrolls_but_changes_no_dialog() {
    let mut console = TestConsole::runaway();
    console.click("↻ pick").shows("▸ arm").mouse(MouseEventKind::ScrollUp, "arm").shows("▸ amr");
    console.click("shelf  nav").shows("shelf · ok").click("+ pose").shows("- pose");
    console.click("Objectives").shows("OBJECTIVE");
    let dialog = console.press("r").screen();
    assert_eq!(
        console.mouse(MouseEventKind::ScrollUp, "more round").click("Fleet").screen(),
        dialog
    );
    console.press("n t").click("━").shows("14:13:20.000");
    console.app.ui.settings.no_mouse = true;
    assert_eq!(console.click("Fleet").shows("OBJECTIVE").actions(), []);
}

#[test]
fn a_pending_stop_is_neither_suspended_nor_disconnected() {
    let mut console = TestConsole::runaway();
    console
        .press("H Ctrl-Z")
        .shows("not suspended")
        .palette("disconnect dock")
        .shows("a command to answer");
    assert!(
        !console
            .app
            .ui
            .effects
            .iter()
            .any(|e| matches!(e, ConsoleEffect::Suspend | ConsoleEffect::Disconnect(_)))
    );
    console.accept();
    assert_eq!(console.press("e Ctrl-Z Esc").app.ui.effects, [], "in the editor it is undo");
    assert_eq!(console.press("? Ctrl-Z").app.ui.effects, [ConsoleEffect::Suspend]);
}

#[test]
fn the_palette_waits_for_an_argument_and_then_gives_the_choices() {
    let mut console = TestConsole::runaway();
    console.palette("disc").shows(":disconnect").press("Enter").shows("say which of these: dock");
}

#[test]
fn a_dropped_runner_leaves_the_past_too() {
    let mut console = TestConsole::runaway();
    console.press("[").update("dock", Update::Removed);
    console.lacks("amr").press("0").shows("No runner yet");
}

#[test]
fn a_slow_line_shows_steps_on_request() {
    let mut console = TestConsole::runaway();
    console.app.ui.settings.low_bandwidth = true;
    console.lacks(&"-".repeat(20));
    console.shows("Enter shows its steps").lacks("navigate_to").press("Enter").shows("navigate_to");
}

#[test]
fn the_palette_says_why_a_command_is_not_on_offer() {
    let mut console = TestConsole::runaway();
    console.press("t").palette("resume").shows("nothing starts from the past");
    let mut console = TestConsole::empty();
    console.app.ui.is_read_only = true;
    assert_eq!(console.palette("halt spill").shows("this console is read-only").actions(), []);
    console.palette("hlat").shows("no action is called `hlat`");
}

#[test]
fn a_configuration_can_take_the_keys_of_actions_that_need_none() {
    let [all, halt] = ["ctrl-t", "i"].map(|key| [key.to_owned()]);
    let keys = Settings::default().keys.with(&[("halt-all", &all), ("halt", &halt)]).unwrap();
    assert_eq!(keys.key(crate::console::bindings::UiAction::Note), ":note");
}
