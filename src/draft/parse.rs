//! Reads a mission from text, within the protocol's limits.

use std::borrow::Cow;

use serde_json::Value;

use super::{
    Finding,
    FindingKind::{Field, Limit, Syntax},
    node::{Node, ObjectNode, offset},
    suggest::{near_miss, quoted},
    yaml::YamlMission,
};
use crate::protocol::{Json, Mission, json, limits};

/// A mission may nest four levels less than a message, because its event and message wrap it.
const MISSION_NESTING: usize = limits::NESTING - 4;

/// Reads a mission in JSON or YAML, bare or wrapped as `run_mission` takes it: `{"mission": …}`.
/// It accepts whatever a runner would start; [`super::lint`] says whether that is wise.
pub fn parse(text: &str) -> Result<Mission, Finding> {
    let Some(yaml) = YamlMission::read(text)? else {
        return read(&prepare(text)).map(|document| document.mission);
    };
    read(&yaml.json).map(|document| document.mission).map_err(|mut finding| {
        yaml.place(std::slice::from_mut(&mut finding));
        finding
    })
}

/// Removes a byte order mark and repairs lone surrogates, without moving any line or column.
pub(super) fn prepare(text: &str) -> Cow<'_, str> {
    json::mend_surrogates(text.trim_start_matches('\u{feff}'))
}

pub(super) struct ParsedMission<'a> {
    pub mission: Mission,
    /// The object around the mission, if it came wrapped.
    pub wrapper: Option<ObjectNode<'a>>,
    pub fields: ObjectNode<'a>,
    pub step_list: Node<'a>,
    pub steps: Vec<Node<'a>>,
}

pub(super) fn read(text: &str) -> Result<ParsedMission<'_>, Finding> {
    let refuse = |at: &str, kind, message| Finding::fatal(text, offset(text, at), kind, message);
    let too_large = || refuse(text, Limit, "the mission is over the limit of 1 MiB".into());
    // Indentation does not count against the limit, so the text may be longer than the mission.
    if text.len() > limits::MESSAGE_BYTES {
        return Err(too_large());
    }
    if json::nesting(text) > MISSION_NESTING {
        let message =
            format!("the mission nests deeper than the limit of {MISSION_NESTING} levels");
        return Err(refuse(text, Limit, message));
    }
    let whole: Value = serde_json::from_str(text).map_err(|error| syntax(text, &error))?;

    let root = Node::root(text);
    let outer = root.object().unwrap_or_default();
    let (node, value, wrapper) = match (outer.get("steps"), outer.get("mission")) {
        (None, Some(inner)) => (inner, &whole["mission"], Some(outer)),
        _ => (root, &whole, None),
    };
    let Some(fields) = node.object() else {
        let found = node.kind();
        let message = format!(r#"found a JSON {found}, but a mission is {{"steps": […]}}"#);
        return Err(refuse(node.source(), Field, message));
    };
    let Some(step_list) = fields.get("steps") else {
        let (at, message) = without_steps(node, &fields);
        return Err(refuse(at.source(), Field, message));
    };
    let Some(steps) = step_list.items() else {
        return Err(refuse(step_list.source(), Field, "`steps` must be an array of steps".into()));
    };
    if steps.len() > limits::MISSION_STEPS {
        let message = format!("{} steps are over the limit of 1,000", steps.len());
        return Err(refuse(step_list.source(), Limit, message));
    }
    if let Some(step) = steps.iter().find(|step| step.kind() != "object") {
        let message = "a step must be an object with `id` and `capability`".into();
        return Err(refuse(step.source(), Field, message));
    }
    let compact = Json::of(value);
    if compact.text().len() > limits::MISSION_BYTES {
        return Err(too_large());
    }
    let mission =
        Mission::from_json(compact).map_err(|error| refuse(text, Field, error.to_string()))?;
    Ok(ParsedMission { mission, wrapper, fields, step_list, steps })
}

fn without_steps<'a>(mission: Node<'a>, fields: &ObjectNode<'a>) -> (Node<'a>, String) {
    let misspelt = |name: &str| name != "steps" && near_miss(name, ["steps"]).is_some();
    match fields.0.iter().find(|member| misspelt(&member.name)) {
        Some(member) => {
            (member.key, format!("unknown field {}; did you mean `steps`?", quoted(&member.name)))
        }
        None if fields.get("goal").is_some() => {
            (mission, "`steps` is missing: reins runs a plan, and makes none from a `goal`".into())
        }
        None => (mission, "`steps` is missing: a mission needs an array of steps".into()),
    }
}

/// Explains a syntax error by its likely cause, such as a comment or curly quotes.
fn syntax(text: &str, error: &serde_json::Error) -> Finding {
    let lines_before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let at = lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let at = text.floor_char_boundary(at);
    let symptom = json::without_position(error);
    let cause = match text[at..].chars().next() {
        _ if text.trim().is_empty() => r#"there is nothing here; a mission is {"steps": […]}"#,
        _ if error.is_eof() => "the text ends before a closing quote, `]` or `}`",
        _ if symptom == "trailing comma" => "JSON allows no comma after the last item",
        Some('\0') => "there is a NUL byte; save the file as UTF-8",
        Some('/' | '#') => "JSON has no comments; remove this one",
        _ if ["NaN", "Infinity"].iter().any(|word| text[at..].starts_with(word)) => {
            "JSON has no NaN or Infinity; give a finite number"
        }
        Some('`') => "remove the Markdown code fence around the mission",
        Some('\'' | '‘' | '’' | '“' | '”' | '„') => {
            "JSON needs straight double quotes (\")"
        }
        Some(space) if space.is_whitespace() && !space.is_ascii() => {
            "this is a special space, such as a no-break one; type a plain space"
        }
        _ if symptom == "trailing characters" => "there is more after the mission's closing `}`",
        _ if symptom == "key must be a string" => "a field's name needs double quotes",
        _ => &symptom,
    };
    Finding::fatal(text, at, Syntax, format!("not valid JSON: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = r#"{"name":"n","steps":[{"id":"a","capability":"go","zeta":1,"b":2}]}"#;

    #[test]
    fn saved_forms_give_the_same_mission() {
        let indented = CLEAN.replace(',', ",\r\n\t");
        for text in [format!("\u{feff}{CLEAN}\n"), format!(r#"{{"mission": {CLEAN}}}"#), indented] {
            assert_eq!(parse(&text).unwrap().json().text(), CLEAN);
        }
    }

    #[test]
    fn mistakes_are_named_and_placed() {
        for (text, line, column, cause) in [
            ("", 1, 1, "nothing here"),
            ("{\n \"steps\": [],\n}", 3, 1, "no comma after"),
            ("{\n // é\n}", 2, 2, "no comments"),
            ("{\"é\": “a”}", 1, 7, "straight double quotes"),
            ("```json\n{}\n```", 1, 1, "code fence"),
            ("{steps: []}", 1, 2, "needs double quotes"),
            ("{\"steps\": [", 1, 11, "ends before"),
            (" []", 1, 2, "JSON array"),
            ("{\"step\": []}", 1, 2, "did you mean `steps`"),
            ("{\"goal\": \"find a chair\"}", 1, 1, "makes none"),
            ("{\"steps\": [null]}", 1, 12, "a step must be"),
        ] {
            let finding = parse(text).unwrap_err();
            assert!(finding.message.contains(cause), "{text}: {finding}");
            assert_eq!((finding.line, finding.column), (line, column), "{text}");
        }
    }

    #[test]
    fn limits_are_exact() {
        let steps = |count| format!(r#"{{"steps":[{}]}}"#, vec!["{}"; count].join(","));
        let bytes = |count: usize| format!(r#"{{"steps":[],"name":"{}"}}"#, "a".repeat(count - 22));
        let levels = |count: usize| {
            format!(r#"{{"steps":[],"a":{}{}}}"#, "[".repeat(count - 1), "]".repeat(count - 1))
        };
        for (within, past) in [
            (steps(1000), steps(1001)),
            (bytes(1 << 20), bytes((1 << 20) + 1)),
            (levels(60), levels(61)),
        ] {
            assert!(parse(&within).is_ok());
            assert_eq!(parse(&past).unwrap_err().kind, Limit);
        }
    }
}
