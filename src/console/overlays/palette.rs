//! Any action by name. What follows the name is its argument, or its targets and then a reason.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::{Flow, Overlay, input::Input};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, wrapped},
        control::{self, aim},
        keymap::{Act, BINDINGS, Binding, Group},
        list::Scroll,
        theme::Tone,
    },
    planner::TargetNames,
    protocol::Level,
};

const ROWS: usize = 8;
const PREVIEW_ROWS: usize = 2;
/// The names of a large fleet take milliseconds to gather, so they are reused for this long.
const REUSE_MS: u64 = 500;

#[derive(Default)]
pub struct Palette {
    input: Input,
    /// Nothing is chosen until the operator types or moves, so a stray Enter does nothing.
    choice: Option<usize>,
    scroll: Scroll,
    /// With when they were gathered.
    names: Option<(TargetNames, u64)>,
    /// `None` until it is worked out for what has been typed.
    preview: Option<Preview>,
    /// Which of the preview's completions Tab takes.
    completion: usize,
}

struct Preview {
    /// What Enter would hit, or the question that it would raise.
    verdict: (Tone, String),
    /// What `word` may be replaced with.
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

    fn matches(&self, app: &App) -> Vec<&'static Binding> {
        let name = self.name_and_argument().0.to_lowercase();
        // A command that is not on offer is found by its whole name, and says why, as its key would.
        let usable = |binding: &&Binding| {
            let is_named = binding.name == name && !binding.act.methods().is_empty();
            binding.group != Group::Editor
                && binding.act != Act::Palette
                && (is_named || control::is_offered(app, binding.act))
        };
        let mut found: Vec<_> = BINDINGS.iter().filter(usable).collect();
        found.retain(|binding| binding.name.contains(&name));
        found.sort_by_key(|binding| (binding.name != name, !binding.name.starts_with(&name)));
        found
    }

    fn chosen(&self, app: &App) -> Option<&'static Binding> {
        self.matches(app).get(self.choice?).copied()
    }

    /// An action that has no key of its own takes an argument, and none can be typed yet.
    fn wants_argument(&self, binding: &Binding) -> bool {
        binding.keys.is_empty() && !self.is_past_name()
    }

    fn retype(&mut self) {
        self.choice = (!self.name_and_argument().0.is_empty()).then_some(0);
        (self.preview, self.completion) = (None, 0);
    }

    fn look_ahead(&self, app: &App, names: &TargetNames, act: Act) -> Preview {
        let argument = self.name_and_argument().1;
        let last_word = self.input.text().rsplit([' ', ',']).next().unwrap_or_default();
        let takes_target = self.is_past_name()
            && act != Act::HaltAll
            && (!last_word.is_empty() || argument.is_none());
        let completions = names.completions(last_word).into_iter().filter(|_| takes_target);
        let mut completions = Vec::from_iter(completions.take(ROWS).map(String::from));
        let mut word = last_word.to_owned();
        let verdict = match aim::read(app, names, act, argument) {
            Ok(aim) => (Tone::Strong, aim.preview(app)),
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
        self.input = Input::new(&format!("{name} {before}{id} {}", after.trim_start()));
        self.retype();
        Some(())
    }

    fn step(&mut self, app: &App, by: isize) {
        let moved = |place: usize, count: usize| {
            place.saturating_add_signed(by).min(count.saturating_sub(1))
        };
        if self.completions().is_empty() {
            let first = (by > 0).then_some(0);
            self.choice =
                self.choice.map(|choice| moved(choice, self.matches(app).len())).or(first);
            self.preview = None;
        } else {
            self.completion = moved(self.completion, self.completions().len());
        }
    }

    fn draw_actions(&self, app: &App, canvas: &mut Canvas, mut area: Rect) {
        let found = self.matches(app);
        for place in self.scroll.window(self.choice, found.len(), area.height.into()) {
            let Some(binding) = found.get(place) else { break };
            let tone = if self.choice == Some(place) { Tone::Selected } else { Tone::Strong };
            let key = app.settings.keys.keys(binding.act).first().map_or("", |key| key);
            let row = Phrase::default()
                .column(phrase(tone, binding.name), 12)
                .column(phrase(Tone::Quiet, key), 8);
            canvas.line(&mut area, row.and(Tone::Normal, binding.help));
        }
    }
}

impl Overlay for Palette {
    fn key(&mut self, key: KeyEvent, app: &mut App) -> Flow {
        // Keys can come faster than frames.
        if matches!(key.code, KeyCode::Tab | KeyCode::Up | KeyCode::Down) {
            self.follow(app);
        }
        match (key.code, self.chosen(app)) {
            (KeyCode::Esc, _) => return Flow::Close,
            (KeyCode::Enter, Some(binding)) if !binding.act.methods().is_empty() => {
                let names = TargetNames::of(app.live_fleet(), app.real_now);
                match aim::read(app, &names, binding.act, self.name_and_argument().1) {
                    Ok(aim) => {
                        control::command(app, aim);
                        return Flow::Close;
                    }
                    Err(question) => {
                        app.say(Level::Warning, format!("nothing was sent: {question}"))
                    }
                }
            }
            (KeyCode::Enter, Some(binding)) if !self.wants_argument(binding) => {
                app.act(binding.act, self.name_and_argument().1);
                return Flow::Close;
            }
            (KeyCode::Enter, None) if self.choice.is_some() => {
                app.say(
                    Level::Warning,
                    format!("no action is called `{}`", self.name_and_argument().0),
                );
            }
            (KeyCode::Tab, _) if self.is_past_name() => self.complete_target().unwrap_or_default(),
            (KeyCode::Tab | KeyCode::Enter, Some(binding)) => {
                self.input = Input::new(&format!("{} ", binding.name));
                self.retype();
            }
            (KeyCode::Up, _) => self.step(app, -1),
            (KeyCode::Down, _) => self.step(app, 1),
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

    fn follow(&mut self, app: &App) {
        let now = app.real_now;
        let fresh =
            self.names.take().filter(|(_, gathered_ms)| now.mono_ms < gathered_ms + REUSE_MS);
        let Some(binding) = self.chosen(app).filter(|binding| !binding.act.methods().is_empty())
        else {
            (self.names, self.preview) = (fresh, None);
            return;
        };
        let is_due = fresh.is_none() || self.preview.is_none();
        let (names, gathered_ms) =
            fresh.unwrap_or_else(|| (TargetNames::of(app.live_fleet(), now), now.mono_ms));
        if is_due {
            self.preview = Some(self.look_ahead(app, &names, binding.act));
        }
        self.names = Some((names, gathered_ms));
    }

    fn draw(&self, app: &App, canvas: &mut Canvas, area: Rect) {
        let mut inside =
            canvas.panel(area, "Action, then a target and a reason if you like", 76, ROWS + 1);
        let typed = phrase(Tone::Key, ":").then(self.input.phrase(inside.width.into()));
        canvas.line(&mut inside, typed);
        if let Some(Preview { verdict: (tone, verdict), .. }) = &self.preview {
            let lines = wrapped(*tone, verdict, inside.width.into());
            canvas.lines(&mut inside, lines.into_iter().take(PREVIEW_ROWS));
        }
        if self.completions().is_empty() {
            return self.draw_actions(app, canvas, inside);
        }
        for place in self.scroll.window(
            Some(self.completion),
            self.completions().len(),
            inside.height.into(),
        ) {
            let tone = if place == self.completion { Tone::Selected } else { Tone::Normal };
            canvas.line(&mut inside, phrase(tone, &self.completions()[place]));
        }
    }

    fn hints(&self, _: &App) -> Phrase {
        Phrase::default().hint("Enter", "do it").hint("Tab", "complete").hint("Esc", "close")
    }
}
