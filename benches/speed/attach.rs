//! The real AgenticROS server, alone and under `reins attach`. `rig.mjs` drives them.

use std::{
    io::{BufRead, BufReader, Lines},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use crate::{
    agenticros,
    figures::{Figures, median, percentile},
    support::machine::REINS,
};

pub struct Rig {
    node: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Rig {
    pub fn start(task: &str) -> Self {
        let mut node = Command::new("node");
        node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/speed/rig.mjs")).arg(task);
        Self::spawn(node)
    }

    pub fn spawn(mut node: Command) -> Self {
        node.env("REINS_BINARY", REINS).env("AGENTICROS_FOLDER", agenticros::install());
        let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(node.stdout.take().unwrap()).lines(), node }
    }

    pub fn line(&mut self) -> String {
        self.lines.next().expect("the rig has ended").unwrap()
    }

    pub fn samples(&mut self) -> Vec<f64> {
        serde_json::from_str(&self.line()).unwrap()
    }
}

/// The script shuts down its servers when its input closes, which `wait` causes.
impl Drop for Rig {
    fn drop(&mut self) {
        let has_passed = self.node.wait().is_ok_and(|status| status.success());
        assert!(has_passed || std::thread::panicking(), "the rig failed");
    }
}

pub fn cancel(figures: &mut Figures) {
    let mut rig = Rig::start("cancel");
    let (alone, attached) = (rig.samples(), rig.samples());
    figures.note("AgenticROS's mission_cancel: median", median(&alone), "ms");
    figures.note("through attach: median", median(&attached), "ms");
    figures.note("through attach: worst", percentile(&attached, 100), "ms");
    figures.at_most("ratio of medians", median(&attached) / median(&alone), "×", 0.1);
}

pub fn step(figures: &mut Figures) {
    let mut rig = Rig::start("step");
    let (alone, attached) = (median(&rig.samples()), median(&rig.samples()));
    figures.note("result to next goal, alone: median", alone, "ms");
    figures.note("under attach: median", attached, "ms");
    figures.at_most("cost of attach", attached - alone, "ms", 1.0);
}
