//! Completes the names of capabilities, inputs and robots on a line of a mission, and lists the capabilities.

use itertools::Itertools;

use crate::{
    console::prelude::*,
    protocol::{Capability, Json},
};

const CAPABILITY: &str = "\"capability\"";

/// The line as it would be after one completion, and the byte at which the cursor would then be.
pub type Completed = (String, usize);

/// The text between the cursor and the quote that opened it, and all that comes before that quote.
fn open_string(before: &str) -> Option<(&str, &str)> {
    before.rsplit_once('"').filter(|_| before.matches('"').count() % 2 == 1)
}

fn is_value_of(head: &str, field: &str) -> bool {
    head.trim_end().strip_suffix(':').is_some_and(|head| head.trim_end().ends_with(field))
}

/// What has been typed of a capability's name, if the cursor is in one.
pub fn typed_capability(before: &str) -> Option<&str> {
    open_string(before).filter(|(head, _)| is_value_of(head, CAPABILITY)).map(|(_, typed)| typed)
}

fn usable(runner: &RunnerView) -> impl Iterator<Item = &Capability> {
    runner.record.capabilities().into_iter().flatten().filter(|it| it.unavailable.is_none())
}

/// The required inputs, with a value of the right type for each.
fn blank_inputs(capability: &Capability) -> String {
    let required = capability.inputs.iter().flatten().filter(|(_, field)| !field.optional);
    let mut fields = required.map(|(name, field)| {
        let value = match field.kind.as_str() {
            "number" | "integer" => "0",
            "boolean" => "false",
            "object" => "{}",
            "array" => "[]",
            _ => "\"\"",
        };
        format!("{}: {value}", Json::of(name).text())
    });
    format!("\"inputs\": {{{}}}", fields.join(", "))
}

/// Lists the ways to complete the string that the cursor is in. `above` is the text up to the cursor.
pub fn completions(runner: &RunnerView, above: &str, before: &str, after: &str) -> Vec<Completed> {
    let Some((head, typed)) = open_string(before) else { return Vec::new() };
    let rest = after.split_once('"').map_or(after, |(_, rest)| rest);
    let completed = |name: &str, rest: &str| {
        let start = format!("{head}{}", Json::of(&name).text());
        name.starts_with(typed).then(|| (format!("{start}{rest}"), start.len() - 1))
    };
    if is_value_of(head, CAPABILITY) {
        let with_inputs = |it: &Capability| rest.replacen("\"inputs\": {}", &blank_inputs(it), 1);
        return usable(runner).filter_map(|it| completed(&it.id, &with_inputs(it))).collect();
    }
    if is_value_of(head, "\"robot_id\"") {
        return runner.record.robots().filter_map(|it| completed(&it.robot_id, rest)).collect();
    }
    let step = above.rsplit_once(CAPABILITY).and_then(|(_, step)| step.split('"').nth(1));
    let inputs =
        usable(runner).filter(|it| Some(&*it.id) == step).flat_map(|it| it.inputs.iter().flatten());
    let names = inputs.filter(|_| !head.trim_end().ends_with(':'));
    names.filter_map(|(name, _)| completed(name, rest)).collect()
}

/// A line for each capability that begins with `typed`, such as `navigate_to  x y speed?`.
pub fn capability_lines(runner: &RunnerView, typed: &str) -> Vec<Phrase> {
    let line = |capability: &Capability| {
        let inputs = capability.inputs.iter().flatten();
        let mut inputs =
            inputs.map(|(name, field)| format!("{name}{}", if field.optional { "?" } else { "" }));
        let about = capability.description.as_deref().unwrap_or_default();
        Phrase::default()
            .gap(2)
            .column(strong(&capability.id), 16)
            .column(plain(inputs.join(" ")), 22)
            .quiet(about)
    };
    usable(runner).filter(|it| it.id.starts_with(typed)).map(line).collect()
}
