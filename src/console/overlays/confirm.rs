//! A question whose targets were fixed when it opened. Only `y` means yes.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::{Flow, Overlay, input::Input};
use crate::{
    console::{
        app::{App, ConsoleEffect},
        canvas::{Canvas, Phrase, phrase, take_bottom, wrapped},
        glyph,
        keymap::{self, Act},
        list::MissionKey,
        orders::Intent,
        theme::Tone,
        views::mission_summary,
    },
    draft,
    fleet::{RunnerView, words},
    link::{LinkRequest, RunnerName},
    protocol::{Action, Level},
};

const WIDTH: usize = 76;
const NAMED_TARGETS: usize = 6;
const LONE_TARGET_ROWS: usize = 4;
const MAX_DIGITS: usize = 9;

pub enum Deed {
    Send(Vec<Intent>),
    Cancel(Vec<Cancellation>),
    /// It also ends this console's halt of every robot.
    ReleaseAll(Vec<Intent>),
    Abandon(Vec<(RunnerName, LinkRequest)>),
    Quit,
}

impl Deed {
    fn is_stop(&self) -> bool {
        match self {
            Self::Send(intents) => intents.iter().all(|intent| intent.action.method().is_stop()),
            other => matches!(other, Self::Cancel(_)),
        }
    }
}

pub struct Cancellation {
    pub mission: MissionKey,
    pub cancel: Intent,
    /// Cancelling a round pauses its objective. This keeps that promise if the round ends first.
    pub pause_objective: Option<Intent>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FieldKind {
    Cap { used: u64, present: u64 },
    Rounds,
    Objective,
    Until,
    Reason,
}

impl FieldKind {
    fn label(self) -> &'static str {
        match self {
            Self::Cap { .. } => "budget",
            Self::Rounds => "rounds",
            Self::Objective => "objective",
            Self::Until => "until",
            Self::Reason => "reason",
        }
    }

    /// The least that a number may be; `None` for text.
    fn least(self) -> Option<u64> {
        match self {
            Self::Cap { used, .. } => Some(used + 1),
            Self::Rounds => Some(1),
            _ => None,
        }
    }
}

pub struct Confirm {
    title: String,
    verb: &'static str,
    deed: Deed,
    halts: Vec<Intent>,
    named: Vec<String>,
    notes: Vec<(Tone, String)>,
    /// Digits go here without any focus, the first in place of what was proposed.
    number: Option<(FieldKind, String)>,
    is_number_typed: bool,
    texts: Vec<(FieldKind, Input)>,
    /// The text being typed in. While there is one, no key confirms.
    focus: Option<usize>,
}

impl Confirm {
    pub fn new(title: &str, verb: &'static str, deed: Deed) -> Self {
        Self {
            title: title.into(),
            verb,
            deed,
            halts: Vec::new(),
            named: Vec::new(),
            notes: Vec::new(),
            number: None,
            is_number_typed: false,
            texts: Vec::new(),
            focus: None,
        }
    }

    pub fn naming(self, named: Vec<String>) -> Self {
        Self { named, ..self }
    }

    /// Offers to send these as well.
    pub fn or_halting(self, halts: Vec<Intent>) -> Self {
        Self { halts, ..self }
    }

    pub fn noting(mut self, tone: Tone, note: &str) -> Self {
        self.notes.push((tone, note.into()));
        self
    }

    pub fn with_field(mut self, kind: FieldKind, proposed: &str) -> Self {
        match kind.least() {
            Some(_) => self.number = Some((kind, proposed.into())),
            None => self.texts.push((kind, Input::new(proposed))),
        }
        self
    }

    pub fn with_reason(self, reason: Option<&str>) -> Self {
        self.with_field(FieldKind::Reason, reason.unwrap_or_default())
    }

    fn text(&self, kind: FieldKind) -> Option<String> {
        let (_, input) = self.texts.iter().find(|(held, _)| *held == kind)?;
        Some(input.text().trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn rounds(&self) -> u64 {
        self.number.as_ref().and_then(|(_, digits)| digits.parse().ok()).unwrap_or(0)
    }

    /// False if the key is not one for that.
    fn edit_number(&mut self, code: KeyCode) -> bool {
        let rounds = self.rounds();
        let Some((_, digits)) = &mut self.number else { return false };
        match code {
            KeyCode::Char(digit @ '0'..='9') if !self.is_number_typed => *digits = digit.into(),
            KeyCode::Char(digit @ '0'..='9') if digits.len() < MAX_DIGITS => digits.push(digit),
            KeyCode::Backspace => drop(digits.pop()),
            KeyCode::Up | KeyCode::Char('+') => *digits = rounds.saturating_add(1).to_string(),
            KeyCode::Down | KeyCode::Char('-') => *digits = rounds.saturating_sub(1).to_string(),
            _ => return false,
        }
        self.is_number_typed = true;
        true
    }

    fn filled_in(&self, mut intent: Intent) -> Intent {
        match (&mut intent.action, &self.number) {
            (
                Action::ResumeObjective { max_rounds, .. },
                Some((FieldKind::Cap { present, .. }, _)),
            ) => {
                *max_rounds = Some(self.rounds()).filter(|cap| cap != present);
            }
            (Action::CreateObjective { objective, max_rounds, until, .. }, _) => {
                *objective = self.text(FieldKind::Objective).unwrap_or(objective.clone());
                (*max_rounds, *until) = (self.rounds(), self.text(FieldKind::Until));
            }
            _ => {}
        }
        intent
    }

    fn confirm(&self, app: &mut App, halts: &[Intent]) -> Flow {
        if let Some((kind, _)) = self.number
            && let Some(least) = kind.least().filter(|least| self.rounds() < *least)
        {
            app.say(Level::Warning, format!("the {} must be {least} or more", kind.label()));
            return Flow::Stay;
        }
        let mut intents = Vec::new();
        match &self.deed {
            Deed::Send(asked) => intents.extend(asked.iter().map(|i| self.filled_in(i.clone()))),
            Deed::Cancel(cancellations) => intents.extend(cancellations.iter().map(|each| {
                let is_over = app.mission(&each.mission).is_some_and(|(_, run)| run.is_over());
                each.pause_objective.as_ref().filter(|_| is_over).unwrap_or(&each.cancel).clone()
            })),
            Deed::ReleaseAll(releases) => {
                app.end_halt_all(RunnerView::has_exited);
                intents.clone_from(releases);
            }
            Deed::Abandon(requests) => {
                app.end_halt_all(|_| true);
                let requests = requests.iter().cloned();
                app.effects
                    .extend(requests.map(|(runner, request)| ConsoleEffect::Send(runner, request)));
            }
            Deed::Quit => app.effects.push(ConsoleEffect::Quit),
        }
        if let Some(cause) = intents.iter().find_map(|intent| fault_in_until(app, intent)) {
            app.say(Level::Warning, cause);
            return Flow::Stay;
        }
        self.send(app, intents.into_iter().chain(halts.iter().cloned()))
    }

    fn send(&self, app: &mut App, intents: impl IntoIterator<Item = Intent>) -> Flow {
        let reason = self.text(FieldKind::Reason);
        for intent in intents {
            app.send(intent, reason.as_deref());
        }
        if app.asks_of_marks {
            app.clear_marks();
        }
        Flow::Close
    }

    fn targets(&self, app: &App, width: usize) -> Vec<Phrase> {
        // There is room for all that is said of one, such as why it was stopped.
        if let [only] = &self.named[..] {
            return wrapped(Tone::Strong, only, width).into_iter().take(LONE_TARGET_ROWS).collect();
        }
        let mut targets: Vec<_> =
            self.named.iter().map(|name| phrase(Tone::Strong, name)).collect();
        if let Deed::Cancel(cancellations) = &self.deed {
            let runs = cancellations.iter().filter_map(|each| app.mission(&each.mission));
            targets.extend(runs.map(|run| mission_summary(app, run)));
        }
        if targets.len() > NAMED_TARGETS + 1 {
            let more = targets.split_off(NAMED_TARGETS).len();
            targets.push(phrase(Tone::Strong, format!("and {more} more")));
        }
        targets
    }

    fn fields(&self, width: usize) -> Vec<Phrase> {
        let label =
            |kind: FieldKind| Phrase::default().column(phrase(Tone::Quiet, kind.label()), 10);
        let number = self.number.iter().map(|(kind, digits)| {
            let used = kind.least().unwrap_or(1) - 1;
            let more = words::count(self.rounds().saturating_sub(used) as usize, "more round");
            let tone = if self.focus.is_none() { Tone::Selected } else { Tone::Strong };
            label(*kind)
                .and(tone, format!(" {digits} "))
                .and(Tone::Normal, format!("  {more}"))
                .and(Tone::Quiet, format!("{}type a number to change it", glyph::SEPARATOR))
        });
        let texts = self.texts.iter().enumerate().map(|(place, (kind, input))| {
            label(*kind).then(match (input.text(), kind) {
                _ if self.focus == Some(place) => input.phrase(width.saturating_sub(11)),
                ("", FieldKind::Until) => {
                    phrase(Tone::Quiet, "it ends ok, or {{step.outputs.field}}")
                }
                ("", _) => phrase(Tone::Quiet, "none (Tab to give one)"),
                (text, _) => phrase(Tone::Normal, text),
            })
        });
        number.chain(texts).collect()
    }

    fn choices(&self, app: &App) -> Phrase {
        if self.focus.is_some() {
            return Phrase::default().hint("Enter", "done typing").hint("Tab", "next");
        }
        let mut choices = Phrase::default().hint("y", self.verb);
        if !self.halts.is_empty() {
            let robots = self.halts.iter().filter_map(|halt| Some(halt.action.target()?.id));
            let robots = match self.halts.len() {
                ..=3 => Vec::from_iter(robots).join(", "),
                count => words::count(count, "robot"),
            };
            choices = choices.hint(app.key(Act::Halt), &format!("{} and halt {robots}", self.verb));
        }
        choices.hint("n", "no (default)")
    }
}

fn fault_in_until(app: &App, intent: &Intent) -> Option<String> {
    let Action::CreateObjective { mission, until, .. } = &intent.action else { return None };
    let runner = app.fleet.runner(&intent.to.first()?.0)?;
    draft::check_until(until.as_ref()?, mission.as_ref()?, runner.record.capabilities())
        .err()
        .map(|error| error.to_string())
}

impl Overlay for Confirm {
    fn key(&mut self, key: KeyEvent, app: &mut App) -> Flow {
        let is_halt = app.settings.keys.lookup(key, false) == Some(Act::Halt);
        let typing = self.focus.and_then(|place| self.texts.get_mut(place));
        match (keymap::key_name(key).as_str(), typing) {
            ("Tab", _) => {
                let next = self.focus.map_or(0, |place| place + 1);
                self.focus = (next < self.texts.len()).then_some(next);
            }
            ("Enter" | "Esc", Some(_)) => self.focus = None,
            (_, Some((_, input))) => input.key(key),
            ("Y", _) if !self.deed.is_stop() => {
                super::ignore(key, app);
                app.say(Level::Warning, "nothing was sent: only y confirms; is Caps Lock on?");
            }
            ("y" | "Y", _) if !app.confirms(key, self.deed.is_stop()) => {}
            ("y" | "Y", _) => return self.confirm(app, &[]),
            _ if is_halt && !self.halts.is_empty() => {
                // A halt needs no dialog, so it goes even if this one has not been read.
                return match app.consent.is_informed() {
                    true => self.confirm(app, &self.halts),
                    false => self.send(app, self.halts.clone()),
                };
            }
            ("Enter" | "Esc" | "n" | "q", _) => {
                app.say(Level::Info, "nothing was sent: only y confirms");
                return Flow::Close;
            }
            _ => {
                if !self.edit_number(key.code) {
                    super::ignore(key, app);
                }
            }
        }
        Flow::Stay
    }

    fn is_dialog(&self) -> bool {
        true
    }

    fn paste(&mut self, text: &str, _: &mut App) {
        if let Some((_, input)) = self.focus.and_then(|place| self.texts.get_mut(place)) {
            input.paste(text);
        }
    }

    fn draw(&self, app: &App, canvas: &mut Canvas, area: Rect) {
        let width = WIDTH.min(area.width.saturating_sub(4).into());
        let mut lines = self.targets(app, width);
        lines.extend(self.notes.iter().flat_map(|(tone, note)| wrapped(*tone, note, width)));
        lines.extend(self.fields(width));
        let mut inside = canvas.panel(area, &self.title, WIDTH, lines.len() + 2);
        canvas.line(&mut take_bottom(&mut inside, 1), self.choices(app));
        canvas.lines(&mut inside, lines);
    }

    fn hints(&self, _: &App) -> Phrase {
        Phrase::default()
    }
}
