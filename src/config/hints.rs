//! Hints for common configuration mistakes that the TOML parser's errors do not explain.

const SETTINGS: [&str; 7] =
    ["operator", "read_only", "theme", "ascii", "bell", "low_bandwidth", "mouse"];

/// Guesses the real cause of an error on this line of `text`. Lines are counted from 1.
pub fn hint(text: &str, line: usize) -> Option<String> {
    let lines = Vec::from_iter(text.lines().take(line).map(str::trim_ascii));
    let (written, above) = lines.split_last()?;
    if written.contains(|letter: char| letter.is_whitespace() && !letter.is_ascii()) {
        return Some("the line has a no-break or other special space: type it again".into());
    }
    if written.starts_with("[[runners") {
        return Some("start each runner with [runners.NAME]".into());
    }
    let key = written.split_once('=')?.0.trim();
    let table = above.iter().rfind(|line| line.starts_with('['))?;
    let is_a_runners_own = key == "read_only" && table.starts_with("[runners.");
    (SETTINGS.contains(&key) && !is_a_runners_own)
        .then(|| format!("the setting `{key}` goes above the first [table]"))
}
