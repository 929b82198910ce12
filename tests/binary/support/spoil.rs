//! One event of each type with every field, and ways to corrupt them. Unit tests share this file.

use serde_json::{Value, json};

const NASTY: &str = "\u{1b}]0;x\u{7}\u{1b}[2J\u{202e}\u{2066}\u{9b}\r\n\0機械e\u{301}\u{301}👩‍🔧";
/// Fields with a fixed set of values. Corrupting one would make the whole event unreadable, and
/// none of its text would be printed.
const CHOICES: [&str; 8] = ["type", "status", "phase", "state", "code", "link", "level", "refused"];

pub fn every_event() -> Vec<Value> {
    let lines = include_str!("../../data/every-event.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Calls `change` on every value at any depth, the innermost first, with its field's name.
fn visit(value: &mut Value, name: &str, change: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, it)| visit(it, name, change)),
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, name, change)),
        _ => {}
    }
    change(name, value);
}

fn spoiled(mut change: impl FnMut(&str, &mut Value)) -> Vec<Value> {
    let mut events = every_event();
    events.iter_mut().for_each(|event| visit(event, "", &mut change));
    events
}

/// Appends terminal escapes, direction overrides and wide characters to every string, and adds them
/// as a key to inputs and outputs.
pub fn with_nasty_text() -> Vec<Value> {
    spoiled(|name, value| match value {
        Value::String(text) if !CHOICES.contains(&name) => match text.strip_suffix("\"}}") {
            Some(json) => *text = format!("{json}{}}}}}", &json!(NASTY).to_string()[1..]),
            None => *text += NASTY,
        },
        Value::Object(fields) if name.ends_with("puts") => {
            drop(fields.insert(NASTY.into(), json!(NASTY)))
        }
        _ => {}
    })
}

/// Makes each string of one event 1 MiB long, or shorter if needed to keep the event within 3 MiB.
pub fn with_long_text(index: usize) -> Vec<Value> {
    let (mut events, mut texts) = (every_event(), 0);
    visit(&mut events[index], "", &mut |_, value| texts += usize::from(value.is_string()));
    visit(&mut events[index], "", &mut |name, value| match value {
        Value::String(text) if !CHOICES.contains(&name) && name != "mission_id" => {
            *text += &"機e\u{301}".repeat((3 << 20) / texts.max(3) / 6);
        }
        _ => {}
    });
    events
}

/// Gives some values, chosen at random, the wrong type or an extreme size.
pub fn with_wrong_values(seed: u64) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(seed);
    let numbers = [0.0, -1.0, 0.5, 65_536.0, 4e9, 9.1e15, -9.1e15, 2e19, 1e308];
    let others =
        [json!(null), json!(true), json!(""), json!(NASTY), json!([[]]), json!({}), json!(7)];
    spoiled(|name, value| match value {
        Value::Number(_) if name != "seq" && random.u8(..4) == 0 => {
            *value = json!(random.choice(numbers));
        }
        _ if random.u8(..40) == 0 => *value = random.choice(&others).unwrap().clone(),
        _ => {}
    })
}

pub fn is_inert(text: &str) -> bool {
    !text.contains(|c: char| c != '\n' && c.is_control() || matches!(c, '\u{202e}' | '\u{2066}'))
}
