//! The one Python environment of the tests, which `.ci/run` also lints from.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python");

/// Python with the pinned packages. Where there is none, says that `check` is left out.
pub fn interpreter(check: &str) -> Option<PathBuf> {
    let probe = "import ensurepip, sys, venv; assert sys.version_info >= (3, 11)";
    let probed = Command::new("python3").args(["-c", probe]).output();
    if !probed.is_ok_and(|output| output.status.success()) {
        let need = format!("{check} needs Python 3.11 or later, with venv");
        assert!(std::env::var_os("CI").is_none(), "CI may leave nothing out: {need}");
        // `eprintln!` would be captured, and nobody would see it.
        writeln!(std::io::stderr(), "LEFT OUT: {need}").unwrap();
        return None;
    }
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let install =
        Command::new("bash").arg(format!("{FOLDER}/install.sh")).arg(&environment).status();
    assert!(install.unwrap().success(), "the Python packages could not be installed");
    Some(environment.join("bin/python"))
}
