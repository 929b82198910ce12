//! The console as a user meets it: the real binary, in a pseudo-terminal.

use crate::support::{
    TIMEOUT,
    mock::start_runner,
    pty::{self, Console, cells},
};
use portable_pty::PtySize;
use rustix::process::Signal;

const CTRL_O: &str = "\x0f";
const CTRL_S: &str = "\x13";
const F9: &str = "\x1b[20~";

#[track_caller]
fn assert_restored(console: &mut Console) {
    assert_eq!(console.finish(), 0);
    let screen = console.terminal.screen();
    assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
    assert_eq!(pty::modes(&*console.master), console.modes_before);
}

#[test]
fn quitting_gives_the_terminal_back() {
    for key in ["q", "\x03"] {
        let mut console = Console::start(&[], "true");
        console.wait_for("No runner yet");
        assert!(console.terminal.screen().alternate_screen());
        assert_ne!(pty::modes(&*console.master), console.modes_before);
        assert_restored(console.press(key));
    }
}

#[test]
fn a_signal_gives_the_terminal_back() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let mut console = Console::start(&[], "true");
        console.wait_for("No runner yet").signal(signal);
        assert_restored(&mut console);
    }
}

#[test]
fn keys_reach_the_runner_and_pasted_text_does_not() {
    let (url, commands) = start_runner();
    let mut console = Console::start(&[&url], "true");
    console.wait_for("patrol").press("\x1b[200~Hq\x1b[201~").wait_for("pasted text was ignored");
    assert!(commands.try_recv().is_err());
    console.press("?").wait_for("Keys").press(F9).press(F9).wait_for("halt all: accepted");
    let halt = commands.recv_timeout(TIMEOUT).unwrap();
    assert_eq!(
        (&halt["method"], &halt["params"]["robot_id"]),
        (&"robot/halt".into(), &"amr".into())
    );
}

#[test]
fn the_users_editor_changes_the_draft_that_runs() {
    let (url, commands) = start_runner();
    let editor = r#"change() { text=$(sed 's/"x": 4/"x": 7/' "$1"); echo "$text" >"$1"; }; change"#;
    let mut console = Console::start(&[&url], editor);
    console
        .wait_for("patrol")
        .press("e")
        .wait_for("Edit patrol")
        .press(CTRL_O)
        .wait_for(r#""x": 7"#);
    console.press(CTRL_S).wait_for("STARTS HERE").press("y").wait_for("rerun patrol: accepted");
    let run = &commands.recv_timeout(TIMEOUT).unwrap()["params"];
    assert_eq!(run["mission"]["steps"][0]["inputs"]["x"], 7);
    assert_restored(console.press("q"));
}

#[test]
fn the_users_editor_inherits_no_token() {
    let (url, _commands) = start_runner();
    let mut console = Console::start_with(|command, home| {
        let runner = format!("[runners.yard]\nurl = '{url}'\ntoken_env = 'YARD_TOKEN'");
        std::fs::write(home.join("config.toml"), runner).unwrap();
        command.env("YARD_TOKEN", "another-token-for-the-console-tests");
        command.env("KEPT", "kept");
        command.env("VISUAL", r#"echo "<$REINS_TOKEN|$YARD_TOKEN|$KEPT>" >"#);
    });
    console.wait_for("patrol").press("e").wait_for("Edit patrol").press(CTRL_O);
    console.wait_for("<||kept>");
}

#[test]
fn the_editor_inherits_no_token_in_the_demo_either() {
    let mut console = Console::start_with(|command, home| {
        let runner = "[runners.yard]\nurl = 'ws://127.0.0.1:1'\ntoken_env = 'YARD_TOKEN'";
        std::fs::write(home.join("config.toml"), runner).unwrap();
        command.arg("demo");
        command.env("YARD_TOKEN", "another-token-for-the-console-tests");
        command.env("VISUAL", r#"echo "<$REINS_TOKEN|$YARD_TOKEN>" >"#);
    });
    console.wait_for("running").press("2").wait_for("MISSION").press("e").wait_for("Edit ");
    console.press(CTRL_O).wait_for("<|>");
}

#[test]
fn an_editor_that_fails_loses_nothing() {
    let (url, _commands) = start_runner();
    let mut console = Console::start(&[&url], "false");
    console.wait_for("patrol").press("e").wait_for("Edit patrol").press(CTRL_O);
    console.wait_for("the editor `false` failed").wait_for(r#""x": 4"#);
}

#[test]
fn it_follows_a_resize() {
    let (url, _commands) = start_runner();
    let mut console = Console::start(&[&url], "true");
    console.wait_for("patrol").terminal.screen_mut().set_size(cells(50), cells(200));
    console.master.resize(PtySize { rows: 50, cols: 200, ..PtySize::default() }).unwrap();
    console.wait_for("inbox · 0 open");
}

#[test]
fn without_a_terminal_it_points_to_the_headless_commands() {
    let home = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_reins"));
    let output = command.env("REINS_HOME", home.path()).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("use `reins ls`"));
}
