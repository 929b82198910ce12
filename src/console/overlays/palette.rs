//! The palette runs any action by name. After the name come its argument, or targets and a reason.

use super::{
    overlay::{AfterKey, Overlay},
    text_field::TextField,
};
use crate::{
    console::{
        bindings::{Binding, KeyGroup},
        permissions,
        prelude::*,
        request,
    },
    planner::TargetNames,
};

const ROWS: usize = 8;
const PREVIEW_ROWS: usize = 2;
/// Collecting the names in a large fleet takes milliseconds, so they are reused for this long.
const REUSE_MS: u64 = 500;

#[derive(Default)]
pub struct Palette {
    input: TextField,
    /// Nothing is chosen until the operator types or moves, so a stray Enter does nothing.
    choice: Option<usize>,
    /// The names that a target can have, and the `mono_ms` at which they were collected.
    names: Option<(TargetNames, u64)>,
    /// This is `None` until the preview has been computed for the current text.
    preview: Option<Preview>,
    /// The index of the completion that Tab inserts.
    completion: usize,
}

struct Preview {
    /// What Enter would do, or why the target is unclear.
    verdict: (Tone, String),
    /// The names that Tab can put in place of `word`.
    completions: Vec<String>,
    word: String,
}

impl Palette {
    fn name_and_argument(&self) -> (&str, Option<&str>) {
        let text = self.input.text().trim();
        text.split_once(' ').map_or((text, None), |(name, argument)| (name, Some(argument.trim())))
    }

    fn is_past_name(&self) -> bool {
        self.input.text().trim_start().contains(' ')
    }

    fn matches(&self, ui: &UiState) -> Vec<Binding> {
        let name = self.name_and_argument().0.to_lowercase();
        // An unavailable command still matches its full name, so that Enter can say why it fails.
        let usable = |binding: &&Binding| {
            let is_named = binding.name == name && !binding.act.methods().is_empty();
            binding.group != KeyGroup::Editor
                && binding.act != UiAction::Palette
                && (is_named || permissions::is_offered(ui, binding.act))
        };
        let mut found: Vec<_> = ui.settings.keys.bindings().filter(usable).copied().collect();
        found.retain(|binding| binding.name.contains(&name));
        found.sort_by_key(|binding| (binding.name != name, !binding.name.starts_with(&name)));
        found
    }

    fn chosen(&self, ui: &UiState) -> Option<Binding> {
        self.matches(ui).get(self.choice?).copied()
    }

    /// An action without a default key needs an argument. Returns true if none has been begun.
    fn wants_argument(&self, binding: &Binding) -> bool {
        binding.keys.is_empty() && !self.is_past_name()
    }

    fn retype(&mut self) {
        self.choice = (!self.name_and_argument().0.is_empty()).then_some(0);
        (self.preview, self.completion) = (None, 0);
    }

    fn make_preview(&self, ui: &UiState, names: &TargetNames, act: UiAction) -> Preview {
        let argument = self.name_and_argument().1;
        let last_word = self.input.text().rsplit([' ', ',']).next().unwrap_or_default();
        let takes_target = self.is_past_name()
            && act != UiAction::HaltAll
            && (!last_word.is_empty() || argument.is_none());
        let completions = names.completions(last_word).into_iter().filter(|_| takes_target);
        let mut completions = Vec::from_iter(completions.take(ROWS).map(String::from));
        let mut word = last_word.to_owned();
        let verdict = match request::read(ui, names, act, argument) {
            Ok(request) => (Tone::Strong, request.preview(ui)),
            Err(question) => {
                let verdict = (Tone::Warning, question.to_string());
                if completions.is_empty() || question.word != word {
                    (word, completions) = (question.word, question.suggestions);
                }
                verdict
            }
        };
        Preview { verdict, completions, word }
    }

    fn completions(&self) -> &[String] {
        self.preview.as_ref().map_or(&[], |preview| &preview.completions)
    }

    fn complete_target(&mut self) -> Option<()> {
        let preview = self.preview.as_ref()?;
        let id = preview.completions.get(self.completion)?;
        let (name, argument) = self.input.text().trim_start().split_once(' ')?;
        let (before, after) = argument.rsplit_once(&preview.word)?;
        self.input = TextField::new(&format!("{name} {before}{id} {}", after.trim_start()));
        self.retype();
        Some(())
    }

    fn action_lines(&self, ui: &UiState) -> Vec<Phrase> {
        let line = |(index, binding): (usize, Binding)| {
            let tone = if self.choice == Some(index) { Tone::Selected } else { Tone::Strong };
            let key = ui.settings.keys.keys(binding.act).first().map_or("", |key| key);
            let name = Phrase::default().column(phrase(tone, binding.name), 12);
            name.column(quiet(key), 8).plain(binding.help)
        };
        self.matches(ui).into_iter().enumerate().map(line).collect()
    }

    fn step(&mut self, ui: &UiState, by: isize) {
        let moved = |place: usize, count: usize| {
            place.saturating_add_signed(by).min(count.saturating_sub(1))
        };
        if self.completions().is_empty() {
            let first = (by > 0).then_some(0);
            self.choice = self.choice.map(|choice| moved(choice, self.matches(ui).len())).or(first);
            self.preview = None;
        } else {
            self.completion = moved(self.completion, self.completions().len());
        }
    }
}

impl Overlay for Palette {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        // Keys can arrive faster than frames, so the completions may be out of date.
        if matches!(key.code, KeyCode::Tab | KeyCode::Up | KeyCode::Down) {
            self.refresh(ui);
        }
        match (key.code, self.chosen(ui)) {
            (KeyCode::Esc, _) => return AfterKey::Close,
            (KeyCode::Enter, Some(binding)) if !binding.act.methods().is_empty() => {
                let names = TargetNames::of(ui.live_fleet(), ui.real_now);
                match request::read(ui, &names, binding.act, self.name_and_argument().1) {
                    Ok(request) => return AfterKey::Command(request),
                    Err(question) => ui.warn(format!("nothing was sent: {question}")),
                }
            }
            (KeyCode::Enter, Some(binding)) if !self.wants_argument(&binding) => {
                let argument = self.name_and_argument().1.map(String::from);
                return AfterKey::Perform(binding.act, argument);
            }
            (KeyCode::Enter, None) if self.choice.is_some() => {
                ui.warn(format!("no action is called `{}`", self.name_and_argument().0));
            }
            (KeyCode::Tab, _) if self.is_past_name() => self.complete_target().unwrap_or_default(),
            (KeyCode::Tab | KeyCode::Enter, Some(binding)) => {
                self.input = TextField::new(&format!("{} ", binding.name));
                self.retype();
            }
            (KeyCode::Up, _) => self.step(ui, -1),
            (KeyCode::Down, _) => self.step(ui, 1),
            _ => {
                self.input.key(key);
                self.retype();
            }
        }
        AfterKey::Stay
    }

    fn paste(&mut self, text: &str, _: &mut UiState) {
        self.input.paste(text);
        self.retype();
    }

    fn refresh(&mut self, ui: &UiState) {
        let now = ui.real_now;
        let fresh =
            self.names.take().filter(|(_, gathered_ms)| now.mono_ms < gathered_ms + REUSE_MS);
        let Some(binding) = self.chosen(ui).filter(|binding| !binding.act.methods().is_empty())
        else {
            (self.names, self.preview) = (fresh, None);
            return;
        };
        let is_due = fresh.is_none() || self.preview.is_none();
        let (names, gathered_ms) =
            fresh.unwrap_or_else(|| (TargetNames::of(ui.live_fleet(), now), now.mono_ms));
        if is_due {
            self.preview = Some(self.make_preview(ui, &names, binding.act));
        }
        self.names = Some((names, gathered_ms));
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, area: Rect) {
        let mut inside =
            canvas.panel(area, "Action, then a target and a reason if you like", 76, ROWS + 1);
        let typed = phrase(Tone::Key, ":").then(self.input.phrase(inside.width.into()));
        canvas.line(&mut inside, typed);
        if let Some(Preview { verdict: (tone, verdict), .. }) = &self.preview {
            let lines = ui.wrap(*tone, verdict, inside.width.into());
            canvas.lines(&mut inside, lines.into_iter().take(PREVIEW_ROWS));
        }
        let (cursor, choices) = match self.completions() {
            [] => (self.choice, self.action_lines(ui)),
            names => {
                let tone =
                    |index| if index == self.completion { Tone::Selected } else { Tone::Normal };
                let lines = names.iter().enumerate().map(|(index, name)| phrase(tone(index), name));
                (Some(self.completion), lines.collect())
            }
        };
        let shown =
            layout::window(ui.overlay_scroll.list_top, cursor, choices.len(), inside.height.into());
        canvas.layout.overlay.list_top = shown.start;
        canvas.lines(&mut inside, choices.into_iter().skip(shown.start));
    }

    fn hints(&self, _: &UiState) -> Phrase {
        Phrase::default().hint("Enter", "do it").hint("Tab", "complete").hint("Esc", "close")
    }
}
