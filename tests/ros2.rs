//! Runs the suite in `tests/ros2/` on a real ROS 2 robot, once `tests/ros2/install.sh` has been run.

#![cfg(test)]

mod agenticros;

use std::{io::Write, path::Path, process::Command, sync::Mutex, thread};

/// The tests mostly wait, but each starts a robot, a bridge and an agent.
const FILES_AT_ONCE: usize = 3;

#[test]
fn stops_reach_a_real_robot_and_the_robot_confirms_them() {
    let ros2 = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ros2");
    if !ros2.join("stamp").exists() {
        assert!(std::env::var_os("CI").is_none(), "CI must run tests/ros2/install.sh first");
        // `eprintln!` would be captured, and nobody would see it.
        let left_out = "LEFT OUT: the suite on real ROS 2; tests/ros2/install.sh installs that";
        return writeln!(std::io::stderr(), "{left_out}").unwrap();
    }
    let suite = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ros2");
    let (files, agenticros) = (Mutex::new(agenticros::test_files(&suite)), agenticros::install());
    let next_file = || files.lock().unwrap().pop();
    // Each file has a network namespace of its own.
    let passes = |file: &Path| {
        let mut run = Command::new(suite.join("run.sh"));
        run.args(["node", "--test", "--test-reporter=spec"]).arg(file);
        run.env("REINS_BINARY", env!("CARGO_BIN_EXE_reins"));
        let output =
            run.env("ROS2_FOLDER", &ros2).env("AGENTICROS_FOLDER", &agenticros).output().unwrap();
        std::io::stderr().write_all(&[output.stdout, output.stderr].concat()).unwrap();
        output.status.success()
    };
    let failed: Vec<_> = thread::scope(|scope| {
        let work = || Vec::from_iter(std::iter::from_fn(next_file).filter(|file| !passes(file)));
        let workers = [(); FILES_AT_ONCE].map(|()| scope.spawn(work));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "{failed:?}");
}
