//! Measures what a policy of 100 rules and 20 zones adds to an admission.

use std::f64::consts::TAU;

use reins::AdmissionBench;

use crate::figures::{Figures, median, ms_taken, percentile};

const ADMISSIONS: usize = 20_000;

/// No rule decides and no zone has the goal, so all are tried. Every other rule has a bound to check.
fn policy() -> String {
    let rules = (0..100).map(|number| match number % 2 {
        0 => format!("[[rule]]\ncapabilities = ['lift_{number}']\ntools = ['arm_*_{number}']\ndecision = 'deny'\n"),
        _ => "[[rule]]\ncapabilities = ['navigate_*']\nbounds = [{ argument = 'x', max = 99 }]\n".into(),
    });
    let zones = (0..20).map(|number| {
        let corners = (0..8).map(|corner| (f64::from(corner) * TAU / 8.0).sin_cos());
        let polygon = Vec::from_iter(corners.map(|(y, x)| [x + f64::from(number * 3), y]));
        format!("[[keep_out]]\nname = 'zone {number}'\npolygon = {polygon:?}\n")
    });
    String::from_iter(["max_speed = 0.3\n".into()].into_iter().chain(rules).chain(zones))
}

pub fn run(figures: &mut Figures) {
    let mut benches = [None, Some(&*policy())].map(|it| AdmissionBench::new(it).unwrap());
    let pairs =
        (0..ADMISSIONS).map(|_| benches.each_mut().map(|it| ms_taken(|| assert!(it.admit()))));
    let added = Vec::from_iter(pairs.map(|[without, with]| with - without));
    figures.at_most("added to an admission, median", median(&added), "ms", 0.1);
    figures.note("the same, 99th percentile", percentile(&added, 99), "ms");
}
