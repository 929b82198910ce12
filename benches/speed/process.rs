//! Reads a process's memory and CPU use from Linux's `/proc`.

use std::fs;

/// Resident memory in megabytes. `field` is `VmRSS` for the current size, or `VmHWM` for the peak.
pub fn resident_mb(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1_024.0 / 1e6
}

/// The CPU time of all the process's threads.
pub fn cpu_ms(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats = threads.flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")));
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum()
}
