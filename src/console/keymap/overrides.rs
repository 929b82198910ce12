//! The keys in force: the table's, and the user's in their place.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Act, BINDINGS, Binding, Group, key_name};

/// Dialogs read these themselves, and the cancel dialog also reads the key that halts.
const DIALOG_KEYS: [&str; 6] = ["y", "n", "q", "Enter", "Esc", "Tab"];
/// Inside a dialog or a line of text these close it or clear it.
const OVERLAY_KEYS: [&str; 2] = ["Ctrl-C", "Ctrl-U"];

/// For each of [`BINDINGS`], its keys as [`key_name`] spells them.
#[derive(Clone, Debug, PartialEq)]
pub struct Keymap(Vec<Vec<String>>);

/// Which override is wrong, by its place among those given, and what would be right.
#[derive(Debug, PartialEq)]
pub struct Mistake {
    pub place: usize,
    pub message: String,
}

impl Default for Keymap {
    fn default() -> Self {
        let keys = |binding: &Binding| binding.keys.iter().map(|key| key.to_string()).collect();
        Self(BINDINGS.iter().map(keys).collect())
    }
}

impl Keymap {
    /// Each override is an action's name and all its keys. It may take a key from another action,
    /// which is then still in the palette, but never from a stop.
    pub fn with(overrides: &[(&str, &[String])]) -> Result<Self, Mistake> {
        let mut keymap = Self::default();
        let mut changed = Vec::new();
        for (place, (name, written)) in overrides.iter().enumerate() {
            let (index, keys) =
                read(name, written).map_err(|message| Mistake { place, message })?;
            keymap.0[index] = keys;
            changed.push(index);
        }
        for (place, &index) in changed.iter().enumerate() {
            let keys = keymap.0[index].clone();
            let own = &BINDINGS[index];
            for (other, binding) in BINDINGS.iter().enumerate() {
                let shared = keymap.0[other].iter().find(|key| keys.contains(key));
                let Some(key) = shared.filter(|_| other != index && own.competes_with(binding))
                else {
                    continue;
                };
                if changed.contains(&other) || binding.needs_a_key() {
                    let (own, name) = (own.name, binding.name);
                    let message = format!(
                        "`{key}` cannot be both {own} and {name}: give one of them another key"
                    );
                    return Err(Mistake { place, message });
                }
                keymap.0[other].retain(|key| !keys.contains(key));
            }
        }
        Ok(keymap)
    }

    pub fn keys(&self, act: Act) -> &[String] {
        let index = BINDINGS.iter().position(|binding| binding.act == act);
        index.map_or(&[], |index| &self.0[index])
    }

    /// What to press, for hints: its first key, or else its name in the palette.
    pub fn key(&self, act: Act) -> String {
        self.keys(act).first().cloned().unwrap_or_else(|| {
            let name = BINDINGS.iter().find(|binding| binding.act == act).map(|b| b.name);
            self.keys(Act::Palette).iter().take(1).map(String::as_str).chain(name).collect()
        })
    }

    pub fn lookup(&self, key: KeyEvent, in_editor: bool) -> Option<Act> {
        let name = key_name(key);
        let mut bound = BINDINGS.iter().zip(&self.0).filter(|(_, keys)| keys.contains(&name));
        bound.find(|(b, _)| (b.group == Group::Editor) == in_editor).map(|(b, _)| b.act)
    }
}

impl Binding {
    fn competes_with(&self, other: &Self) -> bool {
        (self.group == Group::Editor) == (other.group == Group::Editor)
            || [self.act, other.act].contains(&Act::HaltAll)
    }

    /// The palette is the way to every other action but the editor's.
    fn needs_a_key(&self) -> bool {
        matches!(self.group, Group::Stop | Group::Editor) || self.act == Act::Palette
    }
}

fn read(name: &str, written: &[String]) -> Result<(usize, Vec<String>), String> {
    let index = BINDINGS.iter().position(|binding| binding.name == name).ok_or_else(|| {
        let names = Vec::from_iter(BINDINGS.iter().map(|binding| binding.name));
        format!("no action is called `{name}`; there are {}", names.join(", "))
    })?;
    let binding = &BINDINGS[index];
    if written.is_empty() && binding.needs_a_key() {
        return Err(format!("{name} cannot be left without a key"));
    }
    let is_read_while_typing = binding.act == Act::HaltAll || binding.group == Group::Editor;
    let keys = written.iter().map(|written| {
        let key = parse(written)?;
        let spelled = key_name(key);
        let is_for_typing = key.modifiers.is_empty() && !matches!(key.code, KeyCode::F(_));
        if is_read_while_typing && (is_for_typing || OVERLAY_KEYS.contains(&&*spelled)) {
            return Err(format!(
                "{name} works while you type, which needs `{spelled}`: \
                 give it a key such as \"F8\" or \"ctrl-x\""
            ));
        }
        let is_taken = DIALOG_KEYS.iter().chain(&OVERLAY_KEYS).any(|taken| *taken == spelled);
        if binding.act == Act::Halt && is_taken {
            return Err(format!("{name} works in the cancel dialog, which needs `{spelled}`"));
        }
        Ok(spelled)
    });
    Ok((index, keys.collect::<Result<_, _>>()?))
}

/// Only keys that every terminal can send, and tell from all others.
fn parse(written: &str) -> Result<KeyEvent, String> {
    let mut letters = written.chars();
    // crokey reads "H" as "h", and takes nothing outside ASCII.
    if let (Some(letter), None) = (letters.next(), letters.next())
        && !crate::text::is_unsafe_to_print(letter)
    {
        return Ok(KeyCode::Char(letter).into());
    }
    let combination = crokey::parse(written).ok().filter(|keys| keys.is_ansi_compatible());
    let combination = combination.ok_or_else(|| {
        format!(
            "`{written}` is not a key; write one character, F1 to F24, space, enter, tab, esc, \
             backspace, delete, insert, up, down, left, right, home, end, pageup or pagedown, \
             after ctrl- or alt- if you like"
        )
    })?;
    let (code, held) = (*combination.codes.first(), combination.modifiers);
    let (control, shift) =
        (held.contains(KeyModifiers::CONTROL), held.contains(KeyModifiers::SHIFT));
    let is_sendable = match code {
        KeyCode::Char(letter @ ('a'..='z' | ' ')) if control => !"im".contains(letter),
        KeyCode::Char(_) | KeyCode::Enter | KeyCode::Tab | KeyCode::Esc | KeyCode::Backspace
            if control =>
        {
            false
        }
        KeyCode::Char(letter) => {
            !crate::text::is_unsafe_to_print(letter) && (!shift || letter.is_alphabetic())
        }
        _ => !shift || code == KeyCode::BackTab,
    };
    if !is_sendable || held.contains(KeyModifiers::SUPER) {
        return Err(format!(
            "not every terminal can tell `{written}` from another key: choose another"
        ));
    }
    Ok(KeyEvent::new(code, held - KeyModifiers::SHIFT))
}
