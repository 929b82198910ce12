//! Any action by name. What follows the name is its reason, or its argument.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::{Flow, Overlay, input::Input};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase},
        control,
        keymap::{Act, BINDINGS, Binding, Group},
        list::Scroll,
        theme::Tone,
    },
    protocol::Level,
};

const ROWS: usize = 8;

#[derive(Default)]
pub struct Palette {
    input: Input,
    /// Nothing is chosen until the operator types or moves, so a stray Enter does nothing.
    choice: Option<usize>,
    scroll: Scroll,
}

impl Palette {
    fn name_and_reason(&self) -> (&str, Option<&str>) {
        let text = self.input.text().trim();
        text.split_once(' ').map_or((text, None), |(name, reason)| (name, Some(reason.trim())))
    }

    fn matches(&self, app: &App) -> Vec<&'static Binding> {
        let name = self.name_and_reason().0.to_lowercase();
        let usable = |binding: &&Binding| {
            binding.group != Group::Editor
                && binding.act != Act::Palette
                && control::is_offered(app, binding.act)
        };
        let mut found: Vec<_> = BINDINGS.iter().filter(usable).collect();
        found.retain(|binding| binding.name.contains(&name));
        found.sort_by_key(|binding| (binding.name != name, !binding.name.starts_with(&name)));
        found
    }

    /// An action that has no key of its own takes an argument, and none can be typed yet.
    fn wants_argument(&self, binding: &Binding) -> bool {
        binding.keys.is_empty() && !self.input.text().trim_start().contains(' ')
    }

    fn retype(&mut self) {
        self.choice = (!self.name_and_reason().0.is_empty()).then_some(0);
    }
}

impl Overlay for Palette {
    fn key(&mut self, key: KeyEvent, app: &mut App) -> Flow {
        let found = self.matches(app);
        let chosen = self.choice.and_then(|choice| found.get(choice));
        match (key.code, chosen) {
            (KeyCode::Esc, _) => return Flow::Close,
            (KeyCode::Enter, Some(binding)) if !self.wants_argument(binding) => {
                app.act(binding.act, self.name_and_reason().1);
                return Flow::Close;
            }
            (KeyCode::Enter, None) if found.is_empty() => {
                let (name, reason) = self.name_and_reason();
                // A command that is not on offer says why, as its key would.
                let mut commands = BINDINGS.iter().filter(|each| !each.act.methods().is_empty());
                if let Some(binding) = commands.find(|each| each.name.eq_ignore_ascii_case(name)) {
                    app.act(binding.act, reason);
                    return Flow::Close;
                }
                app.say(Level::Warning, format!("no action is called `{name}`"));
            }
            (KeyCode::Tab | KeyCode::Enter, Some(binding)) => {
                self.input = Input::new(&format!("{} ", binding.name));
                self.retype();
            }
            (KeyCode::Up, _) => self.choice = self.choice.map(|choice| choice.saturating_sub(1)),
            (KeyCode::Down, _) => {
                let next = self.choice.map_or(0, |choice| choice + 1);
                self.choice = Some(next.min(found.len().saturating_sub(1)));
            }
            _ => {
                self.input.key(key);
                self.retype();
            }
        }
        Flow::Stay
    }

    fn paste(&mut self, text: &str, _: &mut App) {
        self.input.paste(text);
        self.retype();
    }

    fn draw(&self, app: &App, canvas: &mut Canvas, area: Rect) {
        let mut inside = canvas.panel(area, "Action, then a reason if you like", 76, ROWS + 1);
        let typed = phrase(Tone::Key, ":").then(self.input.phrase(inside.width.into()));
        canvas.line(&mut inside, typed);
        let found = self.matches(app);
        for place in self.scroll.window(self.choice, found.len(), inside.height.into()) {
            let Some(binding) = found.get(place) else { break };
            let tone = if self.choice == Some(place) { Tone::Selected } else { Tone::Strong };
            let row = Phrase::default().column(phrase(tone, binding.name), 12).column(
                phrase(
                    Tone::Quiet,
                    app.settings.keys.keys(binding.act).first().map_or("", |key| key),
                ),
                8,
            );
            canvas.line(&mut inside, row.and(Tone::Normal, binding.help));
        }
    }

    fn hints(&self, _: &App) -> Phrase {
        Phrase::default().hint("Enter", "do it").hint("Tab", "complete").hint("Esc", "close")
    }
}
