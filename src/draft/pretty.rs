//! Formats a mission for a small editor, with one line for each field of a step where that fits.

use serde_json::Value;

use crate::{protocol::Mission, text::clean_json};

/// Leaves room for line numbers and a border in 80 columns.
const WIDTH: usize = 72;
/// The mission, its `steps` and each step always span lines, so that a diff shows a single field.
const OPEN_LEVELS: usize = 3;

/// Returns text that is safe to show in a terminal, and that parses back to the same mission.
pub fn pretty(mission: &Mission) -> String {
    let mut text = String::new();
    write(&mut text, "", &mission.json().value(), 0);
    text + "\n"
}

fn write(text: &mut String, label: &str, value: &Value, level: usize) {
    let indent = "  ".repeat(level);
    let line = format!("{indent}{label}{}", inline(value));
    let (open, members, close) = parts(value);
    if members.is_empty() || (level >= OPEN_LEVELS && line.chars().count() < WIDTH) {
        return text.push_str(&line);
    }
    text.push_str(&format!("{indent}{label}{open}"));
    for (index, (label, member)) in members.iter().enumerate() {
        text.push_str(if index == 0 { "\n" } else { ",\n" });
        write(text, label, member, level + 1);
    }
    text.push_str(&format!("\n{indent}{close}"));
}

fn inline(value: &Value) -> String {
    let (open, members, close) = parts(value);
    if members.is_empty() {
        return clean_json(&value.to_string()).into_owned();
    }
    let members: Vec<_> =
        members.into_iter().map(|(label, member)| label + &inline(member)).collect();
    format!("{open}{}{close}", members.join(", "))
}

/// Splits an array or object into its brackets and its members, each with its `"key": ` label.
fn parts(value: &Value) -> (char, Vec<(String, &Value)>, char) {
    let label = |key: &str| inline(&key.into()) + ": ";
    match value {
        Value::Object(fields) => ('{', fields.iter().map(|(k, v)| (label(k), v)).collect(), '}'),
        Value::Array(items) => ('[', items.iter().map(|item| (String::new(), item)).collect(), ']'),
        _ => (' ', Vec::new(), ' '),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::parse;

    #[test]
    fn short_values_stay_on_their_line_and_nothing_is_lost() {
        let text = r#"{
  "name": "a\u202eb",
  "steps": [
    {
      "id": "go",
      "inputs": {"y": 1.5, "x": [1, {}]},
      "note": {
        "text": "far too long to share a line with the name of its field"
      }
    }
  ]
}
"#;
        assert_eq!(pretty(&parse(text).unwrap()), text);
    }
}
