//! Compares two missions line by line, to show an operator what an edit changed.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::pretty;
use crate::protocol::Mission;

const CONTEXT_LINES: usize = 2;
/// Past this time the search for the shortest diff stops, and a longer but correct one is used.
const TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DiffLine {
    Same(String),
    Removed(String),
    Added(String),
    /// Unchanged lines left out between two changes.
    Gap,
}

/// Compares the [`pretty`] text of two missions. The result is empty if only the layout differs.
pub fn diff(old: &Mission, new: &Mission) -> Vec<DiffLine> {
    let (old, new) = (pretty(old), pretty(new));
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_lines(old.as_str(), new.as_str());
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        if !lines.is_empty() {
            lines.push(DiffLine::Gap);
        }
        lines.extend(group.iter().flat_map(|op| diff.iter_changes(op)).map(|change| {
            let line = change.value().trim_end().to_owned();
            match change.tag() {
                ChangeTag::Equal => DiffLine::Same(line),
                ChangeTag::Delete => DiffLine::Removed(line),
                ChangeTag::Insert => DiffLine::Added(line),
            }
        }));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::parse;

    #[test]
    fn only_a_change_of_meaning_shows() {
        let text = r#"{"steps":[{"id":"pick","inputs":{"object":"glass"}}]}"#;
        let old = parse(text).unwrap();
        assert_eq!(diff(&old, &parse(&text.replace(':', " :\n")).unwrap()), []);

        let mut lines = diff(&old, &parse(&text.replace("glass", "box")).unwrap());
        lines.retain(|line| !matches!(line, DiffLine::Same(_)));
        let inputs = |object| format!(r#"      "inputs": {{"object": "{object}"}}"#);
        assert_eq!(lines, [DiffLine::Removed(inputs("glass")), DiffLine::Added(inputs("box"))]);
    }
}
