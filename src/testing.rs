//! Helpers that the unit tests of several modules share.

#[path = "../tests/binary/support/spoil.rs"]
pub mod spoil;

use proptest::test_runner::{Config, RngSeed};

/// Property tests run the same cases every time, so that a failure in CI can be repeated.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Fails if a generated file differs from `expected`. With `UPDATE_DOCS` set, rewrites it instead.
#[track_caller]
pub fn assert_generated(path: &str, expected: &str) {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&file, expected).unwrap();
    }
    let is_current = std::fs::read_to_string(file).unwrap() == expected;
    assert!(is_current, "{path} has drifted: run the tests with UPDATE_DOCS=1");
}
