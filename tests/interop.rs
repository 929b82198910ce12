//! Runs the suite in `tests/interop/` against the real AgenticROS server.

#![cfg(test)]

mod python;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

#[test]
fn reins_supervises_the_real_agenticros() {
    let installed = |program| Command::new(program).arg("--version").output().is_ok();
    if !installed("node") || !installed("npm") {
        assert!(std::env::var_os("CI").is_none(), "CI must run the interop suite: install Node.js");
        // `eprintln!` would be captured, and nobody would see it.
        writeln!(std::io::stderr(), "LEFT OUT: the interop suite needs Node.js 20 or later")
            .unwrap();
        return;
    }
    let suite = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop");
    let agenticros = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agenticros");
    let install = Command::new("bash").arg(suite.join("install.sh")).arg(&agenticros).status();
    assert!(install.unwrap().success(), "AgenticROS could not be installed");

    let files = suite.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let tests: Vec<PathBuf> =
        files.filter(|path| path.to_string_lossy().ends_with(".test.mjs")).collect();
    assert!(!tests.is_empty());
    let python = python::interpreter("the check of the example runner and the schema");
    let run = Command::new("node")
        .args(["--test", "--test-reporter=spec", "--test-concurrency=2"])
        .args(tests)
        .env("REINS_BINARY", env!("CARGO_BIN_EXE_reins"))
        .env("AGENTICROS_FOLDER", agenticros)
        .env("PYTHON_BINARY", python.unwrap_or_default())
        .status();
    assert!(run.unwrap().success());
}
