//! Checks the field names and values of a mission, of its steps and of their `retry`.

use std::collections::HashSet;

use super::{EarlierStep, Linter};
use crate::draft::{
    FindingKind::{DuplicateId, Field, Robot},
    node::{Node, ObjectNode},
    parse::ParsedMission,
    suggest::{hint, near_miss, quoted},
};

const MISSION: &[&str] = &["name", "goal", "robot_id", "steps"];
const STEP: &[&str] = &["id", "capability", "inputs", "on_fail", "retry"];
const RETRY: &[&str] = &["max_attempts", "backoff_ms", "backoff_multiplier"];
const ON_FAIL: [&str; 2] = ["stop", "continue"];

/// Other formats' names for our fields. A runner would silently ignore `args`, just as it would a
/// misspelt `inputs`, so both are errors.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("robot_id", &["robot"]),
    ("inputs", &["args", "arguments", "params", "parameters"]),
    ("capability", &["tool", "action"]),
    ("on_fail", &["on_error", "on_failure"]),
    ("retry", &["retries"]),
    ("max_attempts", &["attempts", "max_retries"]),
    ("backoff_ms", &["delay_ms", "backoff"]),
];

impl<'a> Linter<'a> {
    pub(super) fn mission(&mut self, document: &ParsedMission<'a>) {
        let fields = &document.fields;
        if let Some(outer) = document.wrapper.as_ref().and_then(|wrapper| wrapper.get("robot_id"))
            && outer.string().as_deref() != document.mission.robot_id()
        {
            let message = "a `robot_id` beside `mission` is ignored; move it inside";
            self.error(outer, Robot, message.into());
        }
        self.check_names(fields, MISSION);
        for name in ["name", "goal"] {
            self.text(fields, name);
        }
        if let Some((at, id)) = self.text(fields, "robot_id") {
            self.robot(at, &id);
        }
        if document.steps.is_empty() {
            self.error(document.step_list, Field, "the mission has no steps".into());
        }
    }

    pub(super) fn step(&mut self, step: Node<'a>) {
        let fields = step.object().unwrap_or_default();
        self.check_names(&fields, STEP);
        if fields.get("id").is_none() {
            self.warning(step, Field, "the step has no `id`, so no template can name it".into());
        }
        if fields.get("capability").is_none() {
            self.error(step, Field, "the step has no `capability`".into());
        }
        let capability =
            self.text(&fields, "capability").and_then(|(at, id)| self.capability(at, &id));
        self.inputs(step, fields.get("inputs"), capability);
        if let Some((at, choice)) = self.text(&fields, "on_fail")
            && !ON_FAIL.contains(&choice.as_str())
        {
            let hint = hint(&choice, ON_FAIL);
            self.error(at, Field, format!("`on_fail` cannot be {}{hint}", quoted(&choice)));
        }
        if let Some(retry) = fields.get("retry") {
            self.retry(retry);
        }
        if let Some((at, id)) = self.text(&fields, "id") {
            let step = EarlierStep { index: self.step_index.unwrap_or_default(), capability };
            if let Some(duplicate) = self.earlier.insert(id.clone(), step) {
                let message =
                    format!("step {} already has the id {}", duplicate.index + 1, quoted(&id));
                self.error(at, DuplicateId, message);
            }
        }
    }

    fn retry(&mut self, retry: Node<'a>) {
        let Some(fields) = retry.object() else {
            let message = r#"`retry` must be an object, such as {"max_attempts": 3}"#;
            return self.error(retry, Field, message.into());
        };
        self.check_names(&fields, RETRY);
        if fields.get("max_attempts").is_none() {
            let message = "`retry` has no `max_attempts`, so the step is tried once";
            self.warning(retry, Field, message.into());
        }
        for &name in RETRY {
            let Some(at) = fields.get(name) else { continue };
            match at.number() {
                Some(n) if name == "max_attempts" && (n < 1.0 || n.fract() != 0.0) => {
                    self.warning(at, Field, format!("`{name}` counts as {}", n.floor().max(1.0)));
                }
                Some(0.0..) => {}
                _ => self.error(at, Field, format!("`{name}` must be a number, 0 or more")),
            }
        }
    }

    /// Returns the field `name` if it is a string, and reports an error if it has another type.
    pub(super) fn text(
        &mut self,
        fields: &ObjectNode<'a>,
        name: &str,
    ) -> Option<(Node<'a>, String)> {
        let at = fields.get(name)?;
        let text = at.string();
        if text.is_none() {
            self.error(at, Field, format!("`{name}` must be a string, in double quotes"));
        }
        Some((at, text?))
    }

    fn check_names(&mut self, fields: &ObjectNode<'a>, known: &[&'static str]) {
        self.check_duplicates(fields);
        let absent: Vec<_> = known.iter().copied().filter(|k| fields.get(k).is_none()).collect();
        for member in fields.0.iter().filter(|member| !known.contains(&member.name.as_str())) {
            let name = member.name.as_str();
            let synonym =
                SYNONYMS.iter().find(|(f, all)| absent.contains(f) && all.contains(&name));
            let meant = near_miss(name, known.iter().copied()).or(synonym.map(|&(field, _)| field));
            let belongs_in = match name {
                "robot_id" | "robot" if known == STEP => Some("`inputs`, as `robot_id`"),
                _ if known == STEP && RETRY.contains(&name) => Some("`retry`"),
                "on_fail" | "retry" | "inputs" => Some("a step"),
                _ => None,
            };
            let (at, name) = (member.key, quoted(name));
            match (belongs_in, meant) {
                (Some(belongs_in), _) => {
                    self.error(at, Field, format!("{name} belongs in {belongs_in}"))
                }
                (_, Some(meant)) => {
                    self.error(at, Field, format!("unknown field {name}; did you mean `{meant}`?"));
                }
                _ => self.warning(at, Field, format!("unknown field {name}, which runners ignore")),
            }
        }
    }

    pub(super) fn check_duplicates(&mut self, fields: &ObjectNode<'a>) {
        let mut seen = HashSet::new();
        for member in fields.0.iter().filter(|member| !seen.insert(&member.name)) {
            let message = format!("{} is given twice; keep one", quoted(&member.name));
            self.error(member.key, Field, message);
        }
    }
}
