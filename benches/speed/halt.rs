//! Compares a halt of a real ROS 2 robot with a direct cancel of its goal. `halt.mjs` does the
//! work.

use std::{path::Path, process::Command};

use crate::{
    attach::Rig,
    figures::{Figures, median, percentile},
};

/// Runs a script of this folder in a namespace with ROS 2.
pub fn on_ros2(script: &str, argument: &str) -> Rig {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let ros2 = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ros2");
    assert!(
        Command::new(root.join("tests/ros2/install.sh")).arg(&ros2).status().unwrap().success()
    );
    let mut node = Command::new(root.join("tests/ros2/run.sh"));
    node.arg("node").arg(root.join("benches/speed").join(script)).arg(argument);
    node.env("ROS2_FOLDER", &ros2);
    Rig::spawn(node)
}

pub fn run(figures: &mut Figures) {
    for (transport, name) in [("rosbridge", "rosbridge"), ("serial", "serial"), ("local", "DDS")] {
        let mut rig = on_ros2("halt.mjs", transport);
        let (bare, halt, still) = (median(&rig.samples()), median(&rig.samples()), rig.samples());
        figures.note(&format!("{name}: a bare cancel_goal, median"), bare, "ms");
        figures.note(&format!("{name}: a halt, median"), halt, "ms");
        figures.at_most(&format!("{name}: cost of reins"), halt - bare, "ms", 5.0);
        figures.note(&format!("{name}: odometry to `still`, median"), median(&still), "ms");
        let worst = percentile(&still, 100);
        figures.at_most(&format!("{name}: odometry to `still`, worst"), worst, "ms", 100.0);
    }
}
