//! Edits an entry in the text of its file. Only the bytes of the changed keys and values are
//! replaced, because printing a parsed document again would change its line endings or its layout.

use std::ops::Range;

use color_eyre::eyre::{OptionExt, Result, ensure};
use serde_json::Value;

use super::{entry::word_of, files::FileFormat};
use crate::outline::{Field, Outline};

/// `keys` lead from the entry to one of its fields.
#[derive(Debug)]
pub enum Edit {
    Rename {
        keys: Vec<String>,
        name: &'static str,
    },
    Set {
        keys: Vec<String>,
        text: String,
    },
    /// Makes these the entry's `args`.
    Arguments(Vec<String>),
}

impl Edit {
    pub fn rename(keys: &[&str], name: &'static str) -> Self {
        Self::Rename { keys: keys.iter().map(|key| (*key).into()).collect(), name }
    }

    pub fn set(keys: &[&str], text: &str) -> Self {
        Self::Set { keys: keys.iter().map(|key| (*key).into()).collect(), text: text.into() }
    }
}

#[derive(Debug)]
pub struct EntryEdit {
    pub format: FileFormat,
    /// The keys that lead to the entry from the top of the file.
    pub keys: Vec<String>,
    /// The entry as the user was shown it.
    pub before: Value,
    pub edits: Vec<Edit>,
}

/// The bytes to replace, and the text to put there.
type Splice = (Range<usize>, String);

impl EntryEdit {
    /// Returns the edited text, once it has been read back and found to differ only as intended.
    pub fn apply(&self, text: &str) -> Result<String> {
        let mut expected = self.format.parse(text)?;
        let entry = descend(&mut expected, &self.keys).filter(|entry| **entry == self.before);
        let entry = entry.ok_or_eyre("the entry has changed meanwhile; run this again")?;
        let by_hand = "its layout is one that reins cannot edit safely; make the change by hand";
        let mut text = text.to_owned();
        for edit in &self.edits {
            let (range, new) = self.splice(edit, &text, entry).ok_or_eyre(by_hand)?;
            ensure!(text.get(range.clone()).is_some(), by_hand);
            text.replace_range(range, &new);
        }
        ensure!(self.format.parse(&text).is_ok_and(|edited| edited == expected), by_hand);
        Ok(text)
    }

    /// Makes the edit to `entry`, and returns the splice that makes it to the text.
    fn splice(&self, edit: &Edit, text: &str, entry: &mut Value) -> Option<Splice> {
        let root = self.format.outline(text)?;
        let outline = &locate(&root, &self.keys)?.value;
        match edit {
            Edit::Rename { keys, name } => {
                let (last, outer) = keys.split_last()?;
                let table = descend(entry, outer)?.as_object_mut()?;
                let value = table.remove(last)?;
                table.insert((*name).into(), value);
                Some((locate(outline, keys)?.key.clone(), self.format.key(name)))
            }
            Edit::Set { keys, text } => {
                *descend(entry, keys)? = text.as_str().into();
                Some((locate(outline, keys)?.value.span.clone(), quoted(text)))
            }
            Edit::Arguments(words) => {
                let new = Value::from(&words[..]);
                let Some(field) = outline.field("args") else {
                    let line = self.format.field("args", &new);
                    entry.as_object_mut()?.insert("args".into(), new);
                    return add_field(text, outline, outline.field("command")?, &line);
                };
                let old = entry.get_mut("args")?;
                if let Some(old) = old.as_array_mut().filter(|_| !field.value.items.is_empty()) {
                    return change_items(text, &field.value, old, words);
                }
                let written = self.format.value(&new);
                *old = new;
                Some((field.value.span.clone(), written))
            }
        }
    }
}

fn descend<'a>(value: &'a mut Value, keys: &[String]) -> Option<&'a mut Value> {
    keys.iter().try_fold(value, |value, key| value.get_mut(key))
}

fn locate<'a>(outline: &'a Outline, keys: &[String]) -> Option<&'a Field> {
    let (last, outer) = keys.split_last()?;
    outer.iter().try_fold(outline, |outline, key| Some(&outline.field(key)?.value))?.field(last)
}

fn quoted(word: &str) -> String {
    Value::from(word).to_string()
}

/// The line ending before the line that holds `offset`, and that line's text up to `offset`.
fn line_before(text: &str, offset: usize) -> Option<(&'static str, &str)> {
    let (above, start) = text.get(..offset)?.rsplit_once('\n').unwrap_or(("", &text[..offset]));
    let is_crlf = above.ends_with('\r') || (above.is_empty() && text.contains("\r\n"));
    Some((if is_crlf { "\r\n" } else { "\n" }, start))
}

/// Replaces the items that differ, in the list's own layout. The last item never does.
fn change_items(
    text: &str,
    list: &Outline,
    old: &mut Vec<Value>,
    new: &[String],
) -> Option<Splice> {
    let is_same = |(old, new): &(&Value, &String)| word_of(old) == **new;
    let same_end = old.iter().rev().zip(new.iter().rev()).take_while(is_same).count();
    let (old_end, new_end) = (old.len() - same_end, new.len() - same_end);
    let start = old[..old_end].iter().zip(&new[..new_end]).take_while(is_same).count();
    let range = list.items.get(start)?.span.start..list.items.get(old_end)?.span.start;
    let (ending, before) = line_before(text, range.start)?;
    let separator = match (list.is_bracketed, before.trim().is_empty()) {
        (true, true) => format!(",{ending}{before}"),
        (true, false) => ", ".into(),
        // The line starts with YAML's `- `.
        (false, _) => format!("{ending}{before}"),
    };
    let added = &new[start..new_end];
    old.splice(start..old_end, added.iter().map(|word| Value::from(word.as_str())));
    Some((range, added.iter().map(|word| quoted(word) + &separator).collect()))
}

/// Adds a field after `last`, on a line of its own if `last` has one.
fn add_field(text: &str, table: &Outline, last: &Field, field: &str) -> Option<Splice> {
    let (ending, before) = line_before(text, last.key.start)?;
    let end = last.value.span.end;
    let rest = text.get(end..)?.lines().next().unwrap_or_default();
    let is_comment =
        |rest: &str| rest.is_empty() || rest.starts_with("//") || rest.starts_with('#');
    let ends_line = rest.trim().strip_prefix(',').is_some_and(|rest| is_comment(rest.trim()));
    let (at, new) = match (table.is_bracketed, before.trim().is_empty()) {
        // In TOML, what stands before the key may be the start of a dotted key.
        (false, _) => (end + rest.len(), format!("{ending}{before}{field}")),
        (true, true) if ends_line => (end + rest.len(), format!("{ending}{before}{field},")),
        (true, true) => (end, format!(",{ending}{before}{field}")),
        (true, false) => (end, format!(", {field}")),
    };
    Some((at..at, new))
}
