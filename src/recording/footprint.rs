//! Estimates the memory that a console needs for a recording, and refuses one that would not fit.

use std::{fs, io};

use rustix::process::{Resource, getrlimit};

use super::Recording;

const MAX_FILE_BYTES: u64 = 1 << 30;
/// The program, its threads' stacks, and the state that the console builds for the screen.
const CONSOLE_BYTES: u64 = 256 << 20;
/// What an event costs beyond its text, in the indexes and in their room to grow.
const EVENT_BYTES: u64 = 256;
/// The events in a runner's recording are about this long.
const USUAL_TEXT_BYTES: u64 = 256;

/// Judges by a file's size alone, so that a refusal comes before any wait.
pub fn check_file(bytes: u64) -> io::Result<()> {
    if bytes > MAX_FILE_BYTES {
        return Err(refusal("it is over the limit of 1 GiB"));
    }
    fits(bytes, bytes / USUAL_TEXT_BYTES, memory_limit())
}

/// Judges by the number of events too, as many short ones take more memory than a few long ones.
pub fn check(recording: &Recording) -> io::Result<()> {
    fits(recording.bytes, recording.len() as u64, memory_limit())
}

fn fits(bytes: u64, events: u64, limit: Option<u64>) -> io::Result<()> {
    // The text is held once for time travel, and may be held again, decoded, during a seek.
    let needed = CONSOLE_BYTES + 2 * bytes + events * EVENT_BYTES;
    match limit.filter(|limit| needed > *limit) {
        None => Ok(()),
        Some(limit) => Err(refusal(&format!(
            "opening it takes up to {} MiB of memory, and reins may use {} MiB",
            needed >> 20,
            limit >> 20
        ))),
    }
}

fn refusal(cause: &str) -> io::Error {
    io::Error::other(format!(
        "{cause}; `reins report` and `reins export` can still read it, and a recording can be \
         split, with its first line in each part"
    ))
}

/// The lowest of this process's limits and, on Linux, its container's limit and the machine's memory.
fn memory_limit() -> Option<u64> {
    let container = || fs::read_to_string("/sys/fs/cgroup/memory.max").ok()?.trim().parse().ok();
    let machine = || {
        let text = fs::read_to_string("/proc/meminfo").ok()?;
        let kilobytes = text.strip_prefix("MemTotal:")?.split_whitespace().next()?;
        Some(kilobytes.parse::<u64>().ok()? << 10)
    };
    let [space, data] = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    [space, data, container(), machine()].into_iter().flatten().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_short_events_are_refused_where_a_few_long_ones_of_the_same_size_fit() {
        let (bytes, limit) = (100 << 20, Some(512 << 20));
        assert!(fits(bytes, 1_000, limit).is_ok());
        let refusal = fits(bytes, 1 << 20, limit).unwrap_err().to_string();
        assert!(refusal.contains("up to 712 MiB of memory, and reins may use 512"), "{refusal}");
    }
}
