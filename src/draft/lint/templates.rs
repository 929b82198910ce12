//! Checks the templates, such as `{{pick.outputs.held}}`, in a step's inputs.

use serde_json::Value;

use super::Linter;
use crate::draft::{
    FindingKind::{self, Output, Template},
    Severity::{self, Error, Warning},
    node::Node,
    suggest::{hint, quoted},
    template::{self, Reference},
};

type Problem = (Severity, FindingKind, String);

const FORM: &str = "{{STEP.outputs.FIELD}}";

impl<'a> Linter<'a> {
    pub(super) fn templates(&mut self, value: Node<'a>) {
        match value.kind() {
            "object" => {
                let fields = value.object().unwrap_or_default();
                self.check_duplicates(&fields);
                fields.0.iter().for_each(|member| self.templates(member.value));
            }
            "array" => value.items().into_iter().flatten().for_each(|item| self.templates(item)),
            "string" => self.templates_in(value.source(), &value.string().unwrap_or_default()),
            _ => {}
        }
    }

    /// `source` is the JSON string as written, with quotes and escapes, and `text` is its value.
    fn templates_in(&mut self, source: &'a str, text: &str) {
        // Escapes shift positions, so a finding in a string that has any points at the string's start.
        let is_plain = source.len() == text.len() + 2;
        let at = |start: usize| if is_plain { &source[start + 1..] } else { source };
        let mut outside = Vec::new();
        let mut read_to = 0;
        for (span, reference) in template::braces(text) {
            if self.has_max_errors() {
                return;
            }
            outside.push(read_to..span.start);
            read_to = span.end;
            let problem = match reference {
                Some(reference) => self.problem_with(&reference),
                None => Some(malformed(&text[span.clone()])),
            };
            if let Some((severity, kind, message)) = problem {
                self.report(at(span.start), severity, kind, message);
            }
        }
        outside.push(read_to..text.len());
        for span in outside {
            let stretch = &text[span.clone()];
            if stretch.contains(".outputs.") {
                let has_braces = stretch.contains(['{', '}']);
                let message = format!("{} is sent as text; a template is {FORM}", quoted(stretch));
                let severity = if has_braces { Error } else { Warning };
                self.report(at(span.start), severity, Template, message);
            }
        }
    }

    fn problem_with(&self, reference: &Reference) -> Option<Problem> {
        let (step, field) = (quoted(&reference.step), quoted(&reference.field));
        let Some(source) = self.earlier.get(&reference.step) else {
            let message = match self.ids.iter().position(|&id| id == reference.step) {
                None => {
                    let hint = hint(&reference.step, self.earlier.keys().map(String::as_str));
                    format!("no step has the id {step}{hint}")
                }
                index if index == self.step_index => "a step cannot use its own outputs".into(),
                Some(_) => format!("step {step} runs later, so it has no outputs yet"),
            };
            return Some((Error, Template, message));
        };
        if self.context.agenticros && !reference.agenticros_matches() {
            let name = if reference.step.contains('-') { step } else { field };
            let message = format!("AgenticROS cannot resolve the hyphen in {name}; use `_`");
            return Some((Error, Template, message));
        }

        let declared = source.capability.and_then(|capability| capability.outputs.as_ref());
        let recorded = self.context.recorded.and_then(|all| all.get(&reference.step));
        let recorded = recorded.and_then(Value::as_object);
        if declared.is_some_and(|fields| fields.contains_key(&reference.field))
            || recorded.is_some_and(|fields| fields.contains_key(&reference.field))
        {
            return None;
        }
        if declared.is_none() && recorded.is_none() {
            // If the step's capability is unknown, its outputs cannot be checked, so report nothing.
            source.capability?;
            let message = format!("step {step} declares no outputs, so {field} cannot be checked");
            return Some((Warning, Output, message));
        }
        let mut known: indexmap::IndexSet<_> = declared.iter().flat_map(|f| f.keys()).collect();
        known.extend(recorded.iter().flat_map(|fields| fields.keys()));
        let hint = hint(&reference.field, known.into_iter().map(String::as_str));
        Some((Error, Output, format!("step {step} has no output {field}{hint}")))
    }
}

/// Describes double braces that are not a valid template. If they hold no dot, they may be meant as
/// plain text, so that is only a warning.
fn malformed(braces: &str) -> Problem {
    let inside = braces.trim_matches(['{', '}']);
    let advice = match inside.split('.').map(str::trim).collect::<Vec<_>>()[..] {
        [_, "outputs", _, _, ..] => "a template cannot reach inside an output".into(),
        [step, field] | [step, _, field]
            if field != "outputs" && template::is_name(step) && template::is_name(field) =>
        {
            format!("did you mean {}?", Reference { step: step.into(), field: field.into() })
        }
        [_, "outputs", _] => "its names may hold only A-Z, a-z, 0-9, `_` and `-`".into(),
        _ => format!("a template is {FORM}"),
    };
    let severity = if inside.contains('.') { Error } else { Warning };
    (severity, Template, format!("{} would be sent as text; {advice}", quoted(braces)))
}
