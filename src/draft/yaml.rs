//! Turns a mission in YAML into JSON, and moves the findings about that JSON to the YAML's lines.

use serde_json::Value;

use super::{
    Finding,
    FindingKind::{Limit, Syntax},
    finding::advance,
};
use crate::{outline::Outline, protocol::limits};

pub struct YamlMission<'a> {
    yaml: &'a str,
    /// It is all on one line.
    pub json: String,
}

/// Whether the text starts as only YAML does. YAML would also accept much broken JSON, but it
/// might then guess wrongly, so that is left to JSON's own errors.
fn is_yaml(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    let word = first.split_whitespace().next().unwrap_or_default();
    let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "_-\"'".contains(it));
    matches!(word, "---" | "-" | "%YAML")
        || first.split_once(':').is_some_and(|(name, _)| is_name(name.trim_end()))
}

impl<'a> YamlMission<'a> {
    /// Returns `None` if the text is not YAML.
    pub fn read(text: &'a str) -> Result<Option<Self>, Finding> {
        let yaml = text.trim_start_matches('\u{feff}');
        if !is_yaml(yaml) {
            return Ok(None);
        }
        if yaml.len() > limits::MESSAGE_BYTES {
            let message = "the mission is over the limit of 1 MiB".into();
            return Err(Finding::fatal(yaml, 0, Limit, message));
        }
        let options = serde_saphyr::options! {
            // YAML's versions disagree about `no` and `010`, so these stay as they were written.
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            reject_unsupported_tags: true,
            with_snippet: false,
            // Every step of a long mission may share one anchor.
            budget: serde_saphyr::budget! {
                max_depth: limits::NESTING,
                enforce_alias_anchor_ratio: false,
            },
        };
        match serde_saphyr::from_str_with_options::<Value>(yaml, options) {
            Ok(value) => Ok(Some(Self { yaml, json: value.to_string() })),
            Err(error) => Err(syntax(yaml, &error)),
        }
    }

    /// Gives each finding the place in the YAML of the key or value that it points at in the JSON.
    /// The findings must be in the order of the text.
    pub fn place(&self, findings: &mut [Finding]) {
        if findings.is_empty() {
            return;
        }
        let json = Outline::of_json(&self.json).unwrap_or_default();
        let yaml = Outline::of_yaml(self.yaml).unwrap_or_default();
        let mut characters = self.json.char_indices().zip(1..).peekable();
        let mut placed = Vec::from_iter(findings.iter_mut().map(|finding| {
            while characters.next_if(|(_, column)| *column < finding.column).is_some() {}
            let offset = characters.peek().map_or(0, |((offset, _), _)| *offset);
            (self.yaml.floor_char_boundary(counterpart(&json, &yaml, offset)), finding)
        }));
        placed.sort_by_key(|(offset, _)| *offset);
        let (mut read_to, mut place) = (0, (1, 1));
        for (offset, finding) in placed {
            place = advance(place, &self.yaml[std::mem::replace(&mut read_to, offset)..offset]);
            (finding.line, finding.column) = place;
        }
    }
}

/// The offset in the YAML that matches `offset` in the JSON. Within an alias, it is the alias's.
fn counterpart(json: &Outline, yaml: &Outline, offset: usize) -> usize {
    let mut items = json.items.iter().zip(&yaml.items);
    if let Some((item, twin)) = items.find(|(item, _)| item.span.contains(&offset)) {
        return counterpart(item, twin, offset);
    }
    let field = json.fields.iter().find(|it| (it.key.start..it.value.span.end).contains(&offset));
    match field.and_then(|field| Some((field, yaml.field(&field.name)?))) {
        Some((field, twin)) if field.key.contains(&offset) => twin.key.start,
        Some((field, twin)) => counterpart(&field.value, &twin.value, offset),
        None => yaml.span.start,
    }
}

fn syntax(yaml: &str, error: &serde_saphyr::Error) -> Finding {
    // The parser reads this as text, and fails only further on.
    if let Some(at) = yaml.find(":\u{a0}") {
        let message = "not valid YAML: this is a no-break space; type a plain space".into();
        return Finding::fatal(yaml, at + 1, Syntax, message);
    }
    let place = error.location().map(|at| (at.line() as usize, at.column() as usize));
    let (line, column) = place.filter(|(line, _)| *line > 0).unwrap_or((1, 1));
    let written = yaml.lines().nth(line - 1).unwrap_or_default();
    let before_template = written.split_once("{{").map(|(before, _)| before.trim_end());
    let symptom = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let cause = match before_template {
        Some(before) if before.ends_with([':', '-', '[', ',']) => {
            "put quotes around a value that starts with a template, as in \"{{look.outputs.x}}\""
        }
        _ => symptom.rsplit_once(" at line ").map_or(&*symptom, |(cause, _)| cause),
    };
    Finding { line, column, ..Finding::fatal("", 0, Syntax, format!("not valid YAML: {cause}")) }
}

#[cfg(test)]
mod tests {
    use crate::draft::{LintContext, lint, parse};

    #[test]
    fn yaml_gives_the_same_mission_as_json() {
        let json = r#"{"name":"no","steps":[{"id":"010","capability":"go","inputs":{"y":1.5,"on":true,"x":"{{a.outputs.x}}"}}]}"#;
        let yaml = "name: no\nsteps:\n- id: 010 # first\n  capability: go\n  inputs: {y: 1.5, on: true, x: '{{a.outputs.x}}'}\n";
        let wrapped = format!("mission:\n  {}", yaml.replace('\n', "\n  "));
        let saved = format!("\u{feff}# Patrol\n\n---\n{yaml}").replace('\n', "\r\n");
        for text in [yaml, &wrapped, &saved] {
            assert_eq!(parse(text).unwrap().json().text(), json, "{text}");
        }
    }

    #[test]
    fn findings_point_into_the_yaml() {
        let yaml = "name: é\nsteps:\n  - id: a\n    capability: go\n    on_fial: stop\n  - id: a\n    capability: go\n";
        let findings = lint(yaml, &LintContext::default());
        let places = Vec::from_iter(findings.iter().map(|it| (it.line, it.column)));
        assert_eq!(places, [(5, 5), (6, 9)], "{findings:?}");
    }

    #[test]
    fn mistakes_are_named_and_placed() {
        let deep = format!("steps: []\na: {}{}", "[".repeat(5_000), "]".repeat(5_000));
        for (text, line, cause) in [
            ("name: a\nstep: []", 2, "did you mean `steps`"),
            ("steps:\n- id: a\n- go", 3, "a step must be"),
            ("steps:\n- inputs:\n    x: {{a.outputs.x}}", 3, "put quotes around"),
            ("steps:\n- inputs:\n    x: {{a.outputs.x}} m", 3, "put quotes around"),
            ("name:\u{a0}a\nsteps: []", 1, "no-break space"),
            ("steps: []\nsteps: []", 2, "duplicate"),
            ("steps:\n- inputs:\n    x: .inf", 3, "not valid YAML"),
            ("steps: []\n---\nsteps: []", 3, "not valid YAML"),
            (&deep, 2, "not valid YAML"),
        ] {
            let finding = parse(text).unwrap_err();
            assert!(finding.message.contains(cause), "{text}: {finding}");
            assert_eq!(finding.line, line, "{text}: {finding}");
        }
    }
}
