//! The real AgenticROS, for the suites that Node.js runs.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

/// Returns its folder.
pub fn install() -> PathBuf {
    let installer = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop/install.sh");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agenticros");
    let status = Command::new("bash").arg(installer).arg(&folder).status();
    assert!(status.unwrap().success(), "AgenticROS could not be installed");
    folder
}

pub fn test_files(suite: &Path) -> Vec<PathBuf> {
    let files = suite.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let tests = Vec::from_iter(files.filter(|path| path.to_string_lossy().ends_with(".test.mjs")));
    assert!(!tests.is_empty());
    tests
}
