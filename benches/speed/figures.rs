//! Summarises samples, and prints each figure beside its target.

use std::time::Instant;

#[derive(Default)]
pub struct Figures {
    pub has_missed: bool,
}

impl Figures {
    pub fn note(&self, what: &str, value: f64, unit: &str) {
        println!("{}", line(what, value, unit).trim_end());
    }

    pub fn at_most(&mut self, what: &str, value: f64, unit: &str, limit: f64) {
        self.judge(line(what, value, unit), format!("at most {limit}"), value <= limit);
    }

    pub fn at_least(&mut self, what: &str, value: f64, unit: &str, limit: f64) {
        self.judge(line(what, value, unit), format!("at least {limit}"), value >= limit);
    }

    fn judge(&mut self, line: String, target: String, is_met: bool) {
        println!("{line} {target:<13} {}", if is_met { "met" } else { "MISSED" });
        self.has_missed |= !is_met;
    }
}

/// Formats the value to three significant figures, or with no decimals if it is whole.
fn line(what: &str, value: f64, unit: &str) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|step| value.abs() < **step).count();
    let decimals = if value.fract() == 0.0 { 0 } else { decimals };
    format!("  {what:<48} {value:>8.decimals$} {unit:<9}")
}

pub fn ms_since(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1e3
}

pub fn ms_taken(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    ms_since(began)
}

/// The nearest-rank percentile. The 100th is the largest sample.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 50)
}
