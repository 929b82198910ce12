//! Reports a panic on standard error and in the log.

use std::{
    backtrace::Backtrace,
    io::{self, Write},
};

use color_eyre::config::{HookBuilder, Theme};

use crate::text;

/// Call it first: eyre accepts no hook once an error has been made.
pub fn install_hooks() {
    let advice = concat!(
        "This is a bug in reins ",
        env!("CARGO_PKG_VERSION"),
        ". It may have left a robot in motion: check the robots, or run `reins halt --all --wait`."
    );
    let hooks = HookBuilder::default().theme(Theme::new()).panic_section(advice).try_into_hooks();
    let Ok((panics, errors)) = hooks else { return };
    let _ = errors.install();
    std::panic::set_hook(Box::new(move |panic| {
        for line in panics.panic_report(panic).to_string().lines() {
            // `eprintln!` would panic again on a terminal that has gone away.
            let _ = writeln!(io::stderr(), "{}", text::clean(line));
        }
        // The log gets a backtrace even without RUST_BACKTRACE, which nobody sets beforehand.
        let backtrace = Backtrace::force_capture();
        format!("{panic}\n{backtrace}").lines().for_each(|line| tracing::error!("{line}"));
        super::flush();
    }));
}

#[cfg(test)]
mod tests {
    use std::{path::Path, process::Command};

    /// The hooks are global, so this test runs itself again in a process of its own.
    #[test]
    fn a_panic_leaves_its_message_place_and_backtrace_in_the_log() {
        if let Some(path) = std::env::var_os("REINS_TEST_PANIC_LOG") {
            super::install_hooks();
            crate::log::start_for_runner(Path::new(&path)).unwrap();
            panic!("the wheel came off\u{1b}[2J");
        }
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--nocapture", "log::panic::tests"]).env("REINS_TEST_PANIC_LOG", log.path());
        let stderr = String::from_utf8(again.env_remove("RUST_BACKTRACE").output().unwrap().stderr);
        let (stderr, log) = (stderr.unwrap(), std::fs::read_to_string(log).unwrap());
        for report in [&stderr, &log] {
            assert!(report.contains("the wheel came off") && report.contains("src/log/panic.rs:"));
            assert!(!report.contains('\u{1b}'), "{report}");
        }
        assert!(stderr.contains("This is a bug in reins"), "{stderr}");
        assert!(log.contains("a_panic_leaves_its_message_place"), "{log}");
    }
}
