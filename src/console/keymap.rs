//! The keys in use: the default bindings, with the changes from the user's configuration.

use color_eyre::eyre::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::bindings::{BINDINGS, Binding, KeyGroup, UiAction, ViewInfo, key_name};

/// Dialogs use these keys. Halt cannot be bound to one, since it must work in the cancel dialog.
const DIALOG_KEYS: [&str; 6] = ["y", "n", "q", "Enter", "Esc", "Tab"];
/// These keys close a dialog or clear a text field, so no action may take them there.
const OVERLAY_KEYS: [&str; 2] = ["Ctrl-C", "Ctrl-U"];

/// Every action, with the keys that are bound to it, as [`key_name`] spells them.
#[derive(Clone, Debug)]
pub struct Keymap(Vec<(Binding, Vec<String>)>);

/// A wrong key override: its index among those given, and a message that says how to fix it.
#[derive(Debug, PartialEq)]
pub struct KeymapError {
    pub place: usize,
    pub message: String,
}

impl Keymap {
    /// The default keys. The actions that open `views` come first in the group `Look`.
    pub fn new(views: impl IntoIterator<Item = ViewInfo>) -> Self {
        let show = |ViewInfo { id, keys, help, .. }| Binding {
            group: KeyGroup::Look,
            act: UiAction::Show(id),
            name: id.0,
            keys,
            help,
        };
        let mut bindings = BINDINGS.to_vec();
        let look = bindings.iter().take_while(|binding| binding.group != KeyGroup::Look).count();
        bindings.splice(look..look, views.into_iter().map(show));
        let keys = |binding: &Binding| binding.keys.iter().map(|key| key.to_string()).collect();
        Self(bindings.iter().map(|binding| (*binding, keys(binding))).collect())
    }

    /// Applies overrides, each an action's name and all its keys. An override may take a key from
    /// another action, which stays available in the palette, but never from a stop.
    pub fn with(mut self, overrides: &[(&str, &[String])]) -> Result<Self, KeymapError> {
        let mut changed = Vec::new();
        for (place, (name, written)) in overrides.iter().enumerate() {
            let (index, keys) =
                read(&self, name, written).map_err(|message| KeymapError { place, message })?;
            self.0[index].1 = keys;
            changed.push(index);
        }
        for (place, &index) in changed.iter().enumerate() {
            let (own, keys) = self.0[index].clone();
            for (other, (binding, other_keys)) in self.0.iter_mut().enumerate() {
                let shared = other_keys.iter().find(|key| keys.contains(key));
                let Some(key) = shared.filter(|_| other != index && compete(&own, binding)) else {
                    continue;
                };
                if changed.contains(&other) || needs_a_key(binding) {
                    let (own, name) = (own.name, binding.name);
                    let message = format!(
                        "`{key}` cannot be both {own} and {name}: give one of them another key"
                    );
                    return Err(KeymapError { place, message });
                }
                other_keys.retain(|key| !keys.contains(key));
            }
        }
        Ok(self)
    }

    pub fn is_default(&self) -> bool {
        self.0.iter().all(|(binding, keys)| keys == binding.keys)
    }

    pub fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.0.iter().map(|(binding, _)| binding)
    }

    pub fn name(&self, act: UiAction) -> &'static str {
        self.bindings().find(|binding| binding.act == act).map_or("", |binding| binding.name)
    }

    pub fn keys(&self, act: UiAction) -> &[String] {
        self.0.iter().find(|(binding, _)| binding.act == act).map_or(&[], |(_, keys)| keys)
    }

    /// What a hint says to press: the action's first key, or `:` and its name if it has no key.
    pub fn key(&self, act: UiAction) -> String {
        let in_palette = || format!("{}{}", self.key(UiAction::Palette), self.name(act));
        self.keys(act).first().cloned().unwrap_or_else(in_palette)
    }

    pub fn lookup(&self, key: KeyEvent, in_editor: bool) -> Option<UiAction> {
        let name = key_name(key);
        let mut bound = self.0.iter().filter(|(_, keys)| keys.contains(&name));
        bound.find(|(b, _)| (b.group == KeyGroup::Editor) == in_editor).map(|(b, _)| b.act)
    }

    /// Looks a key up outside the editor. A stop works with Caps Lock on too, unless the capital
    /// letter is bound to something else.
    pub fn action_of(&self, key: KeyEvent) -> Option<UiAction> {
        self.lookup(key, false).or_else(|| {
            let code = KeyCode::Char(key.code.as_char()?.to_ascii_lowercase());
            self.lookup(KeyEvent { code, ..key }, false).filter(|act| act.is_stop())
        })
    }
}

/// Whether both actions can be active at once, so that they cannot share a key.
fn compete(one: &Binding, other: &Binding) -> bool {
    (one.group == KeyGroup::Editor) == (other.group == KeyGroup::Editor)
        || [one.act, other.act].contains(&UiAction::HaltAll)
}

/// Stops, the editor's actions and the palette need a key. The palette reaches all the others.
fn needs_a_key(binding: &Binding) -> bool {
    match binding.act {
        UiAction::Palette => true,
        // A step can be typed, and a user's configuration may have another use for this key.
        UiAction::AddStep => false,
        _ => matches!(binding.group, KeyGroup::Stop | KeyGroup::Editor),
    }
}

fn read(keymap: &Keymap, name: &str, written: &[String]) -> Result<(usize, Vec<String>), String> {
    let index = keymap.bindings().position(|binding| binding.name == name).ok_or_else(|| {
        let names = Vec::from_iter(keymap.bindings().map(|binding| binding.name));
        format!("no action is called `{name}`; there are {}", names.join(", "))
    })?;
    let binding = &keymap.0[index].0;
    if written.is_empty() && needs_a_key(binding) {
        return Err(format!("{name} cannot be left without a key"));
    }
    let is_read_while_typing =
        binding.act == UiAction::HaltAll || binding.group == KeyGroup::Editor;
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
        if binding.act == UiAction::Halt && is_taken {
            return Err(format!("{name} works in the cancel dialog, which needs `{spelled}`"));
        }
        Ok(spelled)
    });
    Ok((index, keys.collect::<Result<_, _>>()?))
}

/// Parses a key's name, and refuses keys that some terminals cannot send or tell from another.
fn parse(written: &str) -> Result<KeyEvent, String> {
    let mut letters = written.chars();
    // Single characters are handled here, because crokey reads "H" as "h" and takes only ASCII.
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
