//! Finds and resolves templates, written `{{step.outputs.field}}`, in a step's inputs.

use std::{fmt, ops::Range};

use serde_json::Value;

use super::{
    Outputs,
    suggest::{hint, quoted},
};
use crate::protocol::limits;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub step: String,
    pub field: String,
}

impl Reference {
    /// AgenticROS does not see a template with a hyphen in it, and passes it on as text.
    pub fn agenticros_matches(&self) -> bool {
        !self.step.contains('-') && !self.field.contains('-')
    }

    pub fn look_up<'a>(&self, outputs: &'a Outputs) -> Result<&'a Value, Unresolved> {
        let step = || quoted(&self.step);
        let fields = outputs.get(&self.step).and_then(Value::as_object);
        let fields =
            fields.ok_or_else(|| self.unresolved(format!("step {} gave no outputs", step())))?;
        fields.get(&self.field).ok_or_else(|| {
            let hint = hint(&self.field, fields.keys().map(String::as_str));
            self.unresolved(format!("step {} gave no output {}{hint}", step(), quoted(&self.field)))
        })
    }

    pub(super) fn unresolved(&self, cause: String) -> Unresolved {
        Unresolved { reference: self.clone(), cause }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{{{{{}.outputs.{}}}}}", self.step, self.field)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot resolve {reference}: {cause}")]
pub struct Unresolved {
    pub reference: Reference,
    cause: String,
}

/// Finds each `{{…}}` in `text`, with its reference if it is a valid template.
pub fn braces(text: &str) -> impl Iterator<Item = (Range<usize>, Option<Reference>)> {
    let mut read_to = 0;
    text.match_indices("}}").filter_map(move |(close, _)| {
        let from = std::mem::replace(&mut read_to, close + 2);
        let open = from + text[from..close].rfind("{{")?;
        Some((open..close + 2, reference(&text[open + 2..close])))
    })
}

fn reference(inside_braces: &str) -> Option<Reference> {
    let (step, field) = inside_braces.trim().split_once(".outputs.")?;
    (is_name(step) && is_name(field)).then(|| Reference { step: step.into(), field: field.into() })
}

/// Whether a template can name this step id or output.
pub(super) fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

pub(super) fn find(text: &str) -> impl Iterator<Item = (Range<usize>, Reference)> {
    braces(text).filter_map(|(span, reference)| Some((span, reference?)))
}

/// Returns the template if `text` is just one template. Such a template keeps its value's JSON type.
pub fn sole(text: &str) -> Option<Reference> {
    reference(text.trim().strip_prefix("{{")?.strip_suffix("}}")?)
}

/// Lists every template at any depth of `value`, in order. Object keys are not searched.
pub fn references(value: &Value) -> Vec<Reference> {
    match value {
        Value::String(text) => find(text).map(|(_, reference)| reference).collect(),
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(fields) => fields.values().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

/// Replaces every template. An output that itself looks like a template is not resolved again.
pub fn resolve(value: &Value, outputs: &Outputs) -> Result<Value, Unresolved> {
    substitute(value, |reference| reference.look_up(outputs).map(Some))
}

/// Replaces the templates to which `look_up` gives a value, and leaves the others.
pub(super) fn substitute<'a>(
    value: &Value,
    mut look_up: impl FnMut(&Reference) -> Result<Option<&'a Value>, Unresolved>,
) -> Result<Value, Unresolved> {
    // Steps that echo their inputs could otherwise double them until memory runs out.
    let mut bytes_left = limits::MESSAGE_BYTES;
    let mut bounded = |reference: &Reference| {
        let found = look_up(reference)?;
        bytes_left =
            bytes_left.checked_sub(found.map_or(0, |value| value.to_string().len())).ok_or_else(
                || reference.unresolved("the inputs would pass the limit of 4 MiB".into()),
            )?;
        Ok(found)
    };
    let mut filled = value.clone();
    fill(&mut filled, &mut bounded)?;
    Ok(filled)
}

fn fill<'a>(
    value: &mut Value,
    look_up: &mut impl FnMut(&Reference) -> Result<Option<&'a Value>, Unresolved>,
) -> Result<(), Unresolved> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(item, look_up))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|field| fill(field, look_up))?,
        Value::String(text) => {
            if let Some(reference) = sole(text) {
                if let Some(found) = look_up(&reference)? {
                    *value = found.clone();
                }
                return Ok(());
            }
            let (mut written, mut copied_to) = (String::new(), 0);
            for (span, reference) in find(text) {
                if let Some(found) = look_up(&reference)? {
                    written.push_str(&text[copied_to..span.start]);
                    written.push_str(&as_text(found));
                    copied_to = span.end;
                }
            }
            *text = written + &text[copied_to..];
        }
        _ => {}
    }
    Ok(())
}

/// Formats a value for use inside a string. As in JavaScript, 4.0 becomes `4`.
pub fn as_text(value: &Value) -> String {
    match (value, value.as_f64()) {
        (Value::String(text), _) => text.clone(),
        (_, Some(0.0)) => "0".into(),
        (_, Some(n)) if value.is_f64() && (1e-6..1e21).contains(&n.abs()) => n.to_string(),
        _ => value.to_string(),
    }
}

/// As in JavaScript, every value is true except `null`, `false`, 0 and the empty string.
pub fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        // A NaN from a tool is kept as a string, and must not count as a goal that was reached.
        Value::String(text) => !text.is_empty() && text != "NaN",
        Value::Array(_) | Value::Object(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn outputs(fields: Value) -> Outputs {
        Outputs::from([("go-1".into(), fields)])
    }

    #[test]
    fn a_sole_template_keeps_its_type_and_others_become_text() {
        let outputs = outputs(json!({"x": 4.0, "pose": {"a": [1]}, "none": null}));
        let inputs = json!({
            "deep": [{"x": " {{ go-1.outputs.x }} "}, "{{go-1.outputs.none}}"],
            "{{go-1.outputs.x}}": "{{{go-1.outputs.x}}} {{go-1.outputs.pose}} {{go-1.outputs.none}}",
        });
        let resolved =
            json!({"deep": [{"x": 4.0}, null], "{{go-1.outputs.x}}": r#"{4} {"a":[1]} null"#});
        assert_eq!(resolve(&inputs, &outputs), Ok(resolved));
    }

    #[test]
    fn what_cannot_be_resolved_is_named() {
        let outputs = outputs(json!({"reached_x": 1}));
        let error = |text: &str| resolve(&json!(text), &outputs).unwrap_err().to_string();
        assert_eq!(
            error("{{go-1.outputs.reachedx}}"),
            "cannot resolve {{go-1.outputs.reachedx}}: step `go-1` gave no output `reachedx`; \
             did you mean `reached_x`?"
        );
        assert!(error("at {{other.outputs.x}}").ends_with("step `other` gave no outputs"));
    }

    #[test]
    fn growth_is_bounded() {
        let outputs = outputs(json!({"big": "a".repeat(1 << 20)}));
        let error = resolve(&json!("{{go-1.outputs.big}}".repeat(5)), &outputs).unwrap_err();
        assert!(error.to_string().contains("4 MiB"));
    }

    #[test]
    fn truth_is_javascripts() {
        assert!([json!("0"), json!([]), json!({}), json!(-1)].iter().all(is_truthy));
        assert!(
            ![json!(""), json!(0), json!(-0.0), json!(null), json!(false)].iter().any(is_truthy)
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn a_template_is_found_in_any_text_and_its_value_is_not_read_again(
            before in "[{} a.é]{0,8}x",
            after in "[{} a.é]{0,8}",
            held in r"(\{\{go-1\.outputs\.v\}\}|\PC){0,4}",
        ) {
            let text = json!(format!("{before}{{{{go-1.outputs.v}}}}{after}"));
            prop_assert_eq!(references(&text).len(), 1);
            let resolved = resolve(&text, &outputs(json!({"v": held})));
            prop_assert_eq!(resolved, Ok(json!(format!("{before}{held}{after}"))));
        }

        #[test]
        fn text_resolves_to_itself_exactly_when_it_has_no_references(
            text in r"(\{\{|\}\}|\{\{a|b\}\}|\.outputs\.|a| |é|\{|\}){0,9}",
        ) {
            let text = json!(text);
            let expected = references(&text).is_empty().then(|| text.clone());
            prop_assert_eq!(resolve(&text, &Outputs::new()).ok(), expected);
        }
    }
}
