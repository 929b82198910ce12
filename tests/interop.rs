//! Runs the suite in `tests/interop/` against the real AgenticROS server.

#![cfg(test)]

mod agenticros;
mod python;

use std::{io::Write, path::Path, process::Command};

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
    let (agenticros, tests) = (agenticros::install(), agenticros::test_files(&suite));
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
