//! Reads a process's use of memory, CPU and the network from Linux.

use std::{fs, process::Command};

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

/// How many bytes the process's TCP connections have received, by `ss`.
pub fn bytes_read(pid: u32) -> f64 {
    let sockets = Command::new("ss").arg("-tipOH").output().unwrap().stdout;
    let sockets = String::from_utf8_lossy(&sockets);
    let own = sockets.lines().filter(|line| line.contains(&format!("pid={pid},")));
    let fields =
        own.flat_map(str::split_whitespace).filter_map(|it| it.strip_prefix("bytes_received:"));
    fields.map(|bytes| bytes.parse::<f64>().unwrap()).sum()
}
