//! The console on terminals that stall, close, or have few features.

use std::{ffi::OsString, fs::File, io::Read, os::unix::fs::OpenOptionsExt, path::Path};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use rustix::{
    fs::OFlags,
    process::Signal,
    termios::{Action, tcflow},
};

use crate::support::{
    TIMEOUT, eventually,
    machine::{Finished, Machine, REINS},
    mock::start_runner,
    pty::{self, Console},
};

fn has(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

fn open_terminal(path: &Path) -> File {
    let no_control = OFlags::NOCTTY.bits() as i32;
    File::options().read(true).write(true).custom_flags(no_control).open(path).unwrap()
}

fn configured(text: &str, arguments: &[&str]) -> Console {
    Console::start_with(|command, home| {
        std::fs::write(home.join("config.toml"), text).unwrap();
        command.args(arguments);
    })
}

#[test]
fn a_stop_goes_out_while_the_terminal_takes_no_output_and_frames_are_dropped() {
    let (url, commands) = start_runner();
    let mut console = Console::start(&[&url], "true");
    let terminal = open_terminal(&console.wait_for("patrol").master.tty_name().unwrap());
    tcflow(&terminal, Action::OOff).unwrap();
    let before = console.received.len();
    console.press(&"??".repeat(100)).press("H");
    assert_eq!(commands.recv_timeout(TIMEOUT).unwrap()["method"], "robot/halt");
    tcflow(&terminal, Action::OOn).unwrap();
    console.press("5").wait_for("WHAT");
    let frames = String::from_utf8_lossy(&console.received[before..]).matches("Keys").count();
    assert!(frames <= 1, "{frames} frames were queued");
}

#[test]
fn a_signal_ends_it_though_the_terminal_takes_no_output() {
    let mut console = Console::start(&[], "true");
    let terminal = open_terminal(&console.wait_for("No runner").master.tty_name().unwrap());
    tcflow(&terminal, Action::OOff).unwrap();
    drop(terminal);
    console.press("?").signal(Signal::TERM);
    assert_eq!(console.finish(), 0);
    assert_eq!(pty::modes(&*console.master), console.modes_before);
}

#[test]
fn it_ends_when_its_terminal_goes_with_or_without_sighup() {
    // Only a controlling terminal sends SIGHUP when it closes.
    for is_controlling in [true, false] {
        let home = tempfile::tempdir().unwrap();
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(REINS);
        command.env("REINS_HOME", home.path());
        command.set_controlling_tty(is_controlling);
        let mut child = pty.slave.spawn_command(command).unwrap();
        pty.master.try_clone_reader().unwrap().read_exact(&mut [0; 100]).unwrap();
        drop(pty);
        assert!(eventually("the end", || child.try_wait().unwrap()).success());
    }
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_and_fg_takes_it_back() {
    let mut console = Console::start_with(|command, _| {
        let script = r#""$0"; echo "in the shell"; read -r line; fg"#;
        *command.get_argv_mut() = ["bash", "-mc", script, REINS].map(OsString::from).into();
    });
    console.wait_for("No runner yet").press("\x1a").wait_for("in the shell");
    let screen = console.terminal.screen();
    assert!(!screen.alternate_screen() && !screen.hide_cursor());
    assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    assert_eq!(pty::modes(&*console.master), console.modes_before);
    console.press("\n").wait_for("No runner yet").press("?").wait_for("Keys").press("?q");
    assert_eq!(console.finish(), 0);
}

#[test]
fn a_click_selects_unless_the_mouse_is_turned_off() {
    let (url, _commands) = start_runner();
    let mut console = Console::start(&[&url], "true");
    console.wait_for("patrol").press("\x1b[<0;14;2M\x1b[<0;14;2m").wait_for("MISSION");
    assert_eq!(
        console.terminal.screen().mouse_protocol_mode(),
        vt100::MouseProtocolMode::PressRelease
    );
    for mut console in [Console::start(&["--no-mouse"], "true"), configured("mouse = false", &[])] {
        let screen = console.wait_for("No runner yet").terminal.screen();
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    }
}

#[test]
fn an_id_is_copied_and_a_mission_is_saved_on_a_slow_line() {
    let (url, _commands) = start_runner();
    let mut console = Console::start(&[&url, "--low-bandwidth"], "true");
    console.wait_for("patrol").press("2y").wait_for("sent mn_1");
    assert!(has(&console.received, "\x1b]52;c;bW5fMQ==\x1b\\"));
    console.press("s").wait_for("saved 1 mission");
    assert!(console.received.is_ascii());
    let saved = console.home.path().join("reins-mn_1.jsonl");
    let mut opened = Console::start(&["open", saved.to_str().unwrap()], "true");
    opened.wait_for("NOT LIVE").wait_for("patrol");
}

#[test]
fn only_the_theme_flag_overrides_no_color() {
    let (url, _commands) = start_runner();
    for (flags, is_coloured) in [(&[][..], false), (&["--theme", "light"], true)] {
        let mut console = Console::start_with(|command, home| {
            std::fs::write(home.join("config.toml"), "theme = 'dark'").unwrap();
            command.args([&url].map(|url| &**url).iter().chain(flags));
            command.env("NO_COLOR", "1");
        });
        let screen = console.wait_for("cancelled").terminal.screen();
        let cells = (0..24).flat_map(|row| (0..80).filter_map(move |col| screen.cell(row, col)));
        let mut colours = cells.flat_map(|cell| [cell.fgcolor(), cell.bgcolor()]);
        assert_eq!(colours.any(|colour| colour != vt100::Color::Default), is_coloured);
    }
}

#[test]
fn keys_come_from_the_configuration_and_a_mistake_names_its_line() {
    let (url, commands) = start_runner();
    let mut console = configured("[keys]\nhalt = 'F2'", &[&url]);
    console.wait_for("F2 halt").press("\x1bOQ");
    assert_eq!(commands.recv_timeout(TIMEOUT).unwrap()["method"], "robot/halt");
    let machine = Machine::new();
    for (text, told) in [
        ("[keys]\nsave = 'w'\nedit = 'H'", "config.toml:3: `H` cannot be both edit and halt"),
        (
            "\ntheme = 'drak'",
            "config.toml:2: no theme is called `drak`; there are colour-blind, dark",
        ),
    ] {
        machine.write("config.toml", text);
        let ran = machine.run(&[]);
        assert!(ran.status == 2 && ran.stderr.contains(told), "{ran:?}");
        let mut doctor = machine.command(&["doctor"]);
        let ran = Finished::of(
            doctor.env_clear().env("HOME", machine.home()).env("REINS_HOME", machine.home()),
        );
        assert!(ran.status == 1 && ran.stdout.contains(told), "{ran:?}");
    }
}

#[test]
fn a_runner_is_added_and_dropped_from_the_palette() {
    let (url, _commands) = start_runner();
    let mut console = Console::start(&[], "true");
    console.wait_for("No runner yet").press(":connect http://x\r").wait_for("not http://");
    console.press(&format!(":connect {url}\r")).wait_for("patrol");
    let name = url.trim_start_matches("ws://");
    console.press(&format!(":disconnect {name}\r")).wait_for("No runner yet");
}

#[test]
fn a_read_only_console_offers_no_halt_before_any_runner_has_answered() {
    let mut console = Console::start(&["--read-only"], "true");
    console.wait_for("No runner yet").press("\x1b[20~").wait_for("this console is read-only");
    assert!(!has(&console.received, "EVERY"));
}

#[test]
fn the_first_frame_shows_no_welcome_text_when_a_runner_was_named() {
    let (url, _commands) = start_runner();
    assert!(!has(&Console::start(&[&url], "true").wait_for("patrol").received, "AgenticROS"));
}

#[test]
fn the_demo_takes_the_consoles_flags_on_either_side() {
    let mut console = Console::start(&["--ascii", "demo", "--read-only"], "true");
    console.wait_for("* dock (watch)").press("H").wait_for("this console is read-only").press("q");
    assert_eq!(console.finish(), 0);
}
