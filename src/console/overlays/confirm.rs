//! A confirmation dialog. Its targets are fixed when it opens, and only `y` means yes.

use super::{
    dialog_keys,
    overlay::{AfterKey, Overlay},
    text_field::TextField,
};
use crate::{
    console::{
        bindings::key_name, halt_all, navigate, prelude::*, tracker::Intent,
        widgets::mission_summary,
    },
    draft,
    protocol::steering_words,
};

const WIDTH: usize = 76;
const NAMED_TARGETS: usize = 6;
const LONE_TARGET_ROWS: usize = 4;
const MAX_DIGITS: usize = 9;

pub enum OnConfirm {
    Send(Vec<Intent>),
    Cancel(Vec<Cancellation>),
    /// Sends these releases, and ends this console's halt of every robot. The requests release sites.
    ReleaseAll(Vec<Intent>, Vec<(RunnerName, LinkRequest)>),
    Abandon(Vec<(RunnerName, LinkRequest)>),
    Quit,
}

impl OnConfirm {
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
    /// Cancelling a round pauses its objective. This is sent instead if the round has ended.
    pub pause_objective: Option<Intent>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FieldKind {
    Budget {
        used: u64,
        max: u64,
    },
    Rounds,
    Objective,
    Until,
    Reason,
    /// What a steer tells the agent. It is sent as the reason.
    Message,
}

impl FieldKind {
    fn label(self) -> &'static str {
        match self {
            Self::Budget { .. } => "budget",
            Self::Rounds => "rounds",
            Self::Objective => "objective",
            Self::Until => "until",
            Self::Reason => "reason",
            Self::Message => "message",
        }
    }

    /// The smallest value that a number field accepts, or `None` for a text field.
    fn least(self) -> Option<u64> {
        match self {
            Self::Budget { used, .. } => Some(used + 1),
            Self::Rounds => Some(1),
            _ => None,
        }
    }
}

pub struct Confirm {
    title: String,
    verb: &'static str,
    on_confirm: OnConfirm,
    halts: Vec<Intent>,
    named: Vec<String>,
    notes: Vec<(Tone, String)>,
    /// The number field, which needs no focus. The first digit typed replaces the proposed value.
    number: Option<(FieldKind, String)>,
    is_number_typed: bool,
    texts: Vec<(FieldKind, TextField)>,
    /// The index of the text field being typed in. While there is one, no key confirms.
    focus: Option<usize>,
}

impl Confirm {
    pub fn new(title: &str, verb: &'static str, on_confirm: OnConfirm) -> Self {
        Self {
            title: title.into(),
            verb,
            on_confirm,
            halts: Vec::new(),
            named: Vec::new(),
            notes: Vec::new(),
            number: None,
            is_number_typed: false,
            texts: Vec::new(),
            focus: None,
        }
    }

    pub fn with_targets(self, named: Vec<String>) -> Self {
        Self { named, ..self }
    }

    /// Offers the halt key as a second way to confirm, which also sends `halts`.
    pub fn with_halts(self, halts: Vec<Intent>) -> Self {
        Self { halts, ..self }
    }

    pub fn note(mut self, text: &str) -> Self {
        self.notes.push((Tone::Normal, text.into()));
        self
    }

    pub fn warning(mut self, text: &str) -> Self {
        self.notes.push((Tone::Warning, text.into()));
        self
    }

    pub fn with_field(mut self, kind: FieldKind, proposed: &str) -> Self {
        match kind.least() {
            Some(_) => self.number = Some((kind, proposed.into())),
            None => self.texts.push((kind, TextField::new(proposed))),
        }
        if kind == FieldKind::Message && proposed.is_empty() {
            self.focus = Some(self.texts.len() - 1);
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

    fn has_message(&self) -> bool {
        self.texts.iter().any(|(kind, _)| *kind == FieldKind::Message)
    }

    fn rounds(&self) -> u64 {
        self.number.as_ref().and_then(|(_, digits)| digits.parse().ok()).unwrap_or(0)
    }

    /// Returns false if there is no number field, or the key does not edit a number.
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

    fn filled_in(&self, intent: &Intent) -> Intent {
        let mut intent = intent.clone();
        match (&mut intent.action, self.number.as_ref().map(|(kind, _)| *kind)) {
            (Action::ResumeObjective { max_rounds, .. }, Some(FieldKind::Budget { max, .. })) => {
                *max_rounds = Some(self.rounds()).filter(|rounds| *rounds != max);
            }
            (Action::CreateObjective { objective, max_rounds, until, .. }, _) => {
                *objective = self.text(FieldKind::Objective).unwrap_or(objective.clone());
                (*max_rounds, *until) = (self.rounds(), self.text(FieldKind::Until));
            }
            _ => {}
        }
        intent
    }

    fn confirm(&self, ui: &mut UiState, halts: &[Intent]) -> AfterKey {
        if let Some((kind, _)) = self.number
            && let Some(least) = kind.least().filter(|least| self.rounds() < *least)
        {
            ui.warn(format!("the {} must be {least} or more", kind.label()));
            return AfterKey::Stay;
        }
        if self.has_message() && self.text(FieldKind::Message).is_none() {
            ui.warn("nothing was sent: the agent needs a message; Tab to type one");
            return AfterKey::Stay;
        }
        let mut intents = Vec::new();
        match &self.on_confirm {
            OnConfirm::Send(asked) => intents.extend(asked.iter().map(|it| self.filled_in(it))),
            OnConfirm::Cancel(cancellations) => intents.extend(cancellations.iter().map(|each| {
                let is_over = ui.mission(&each.mission).is_some_and(|(_, run)| run.is_over());
                each.pause_objective.as_ref().filter(|_| is_over).unwrap_or(&each.cancel).clone()
            })),
            OnConfirm::ReleaseAll(releases, of_sites) => {
                of_sites.iter().cloned().for_each(|(site, request)| ui.request(site, request));
                halt_all::end(ui, RunnerView::has_exited);
                halt_all::note_release(ui);
                intents.clone_from(releases);
            }
            OnConfirm::Abandon(requests) => {
                halt_all::end(ui, |_| true);
                requests.iter().cloned().for_each(|(runner, request)| ui.request(runner, request));
            }
            OnConfirm::Quit => ui.effects.push(ConsoleEffect::Quit),
        }
        if let Some(cause) = intents.iter().find_map(|intent| error_in_until(ui, intent)) {
            ui.warn(cause);
            return AfterKey::Stay;
        }
        self.send(ui, intents.into_iter().chain(halts.iter().cloned()))
    }

    fn send(&self, ui: &mut UiState, intents: impl IntoIterator<Item = Intent>) -> AfterKey {
        let reason = self.text(FieldKind::Reason).or(self.text(FieldKind::Message));
        for intent in intents {
            ui.send(intent, reason.as_deref());
        }
        if ui.dialog_uses_marks {
            navigate::clear_marks(ui);
        }
        AfterKey::Close
    }

    fn targets(&self, ui: &UiState, width: usize) -> Vec<Phrase> {
        // A single target gets several lines, so that details such as why it was stopped fit.
        if let [only] = &self.named[..] {
            return ui.wrap(Tone::Strong, only, width).into_iter().take(LONE_TARGET_ROWS).collect();
        }
        let mut targets: Vec<_> = self.named.iter().map(strong).collect();
        if let OnConfirm::Cancel(cancellations) = &self.on_confirm {
            let runs = cancellations.iter().filter_map(|each| ui.mission(&each.mission));
            targets.extend(runs.map(|run| mission_summary(ui, run)));
        }
        if targets.len() > NAMED_TARGETS + 1 {
            let more = targets.split_off(NAMED_TARGETS).len();
            targets.push(strong(format!("and {more} more")));
        }
        targets
    }

    fn fields(&self, width: usize) -> Vec<Phrase> {
        let label = |kind: FieldKind| Phrase::default().column(quiet(kind.label()), 10);
        let number = self.number.iter().map(|(kind, digits)| {
            let used = kind.least().unwrap_or(1) - 1;
            let more = words::count(self.rounds().saturating_sub(used) as usize, "more round");
            let tone = if self.focus.is_none() { Tone::Selected } else { Tone::Strong };
            label(*kind)
                .and(tone, format!(" {digits} "))
                .plain(format!("  {more}"))
                .quiet(format!("{}type a number to change it", glyph::SEPARATOR))
        });
        let texts = self.texts.iter().enumerate().map(|(index, (kind, input))| {
            label(*kind).then(match (input.text(), kind) {
                _ if self.focus == Some(index) => input.phrase(width.saturating_sub(11)),
                ("", FieldKind::Until) => quiet("it ends ok, or {{step.outputs.field}}"),
                ("", _) => quiet("none (Tab to give one)"),
                (text, _) => plain(text),
            })
        });
        number.chain(texts).collect()
    }

    fn choices(&self, ui: &UiState) -> Phrase {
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
            choices =
                choices.hint(ui.key(UiAction::Halt), &format!("{} and halt {robots}", self.verb));
        }
        choices.hint("n", "no (default)")
    }
}

fn error_in_until(ui: &UiState, intent: &Intent) -> Option<String> {
    let Action::CreateObjective { mission, until, .. } = &intent.action else { return None };
    let runner = ui.fleet.runner(&intent.to.first()?.0)?;
    let capabilities = runner.record.capabilities();
    Some(draft::check_until(until.as_ref()?, mission.as_ref()?, capabilities).err()?.to_string())
}

impl Overlay for Confirm {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        let is_halt = ui.settings.keys.lookup(key, false) == Some(UiAction::Halt);
        let typing = self.focus.and_then(|index| self.texts.get_mut(index));
        match (key_name(key).as_str(), typing) {
            ("Tab", _) => {
                let next = self.focus.map_or(0, |index| index + 1);
                self.focus = (next < self.texts.len()).then_some(next);
            }
            ("Enter" | "Esc", Some(_)) => self.focus = None,
            (_, Some((_, input))) => input.key(key),
            ("Y", _) if !self.on_confirm.is_stop() => {
                dialog_keys::ignore(key, ui);
                ui.warn("nothing was sent: only y confirms; is Caps Lock on?");
            }
            ("y" | "Y", _) if !dialog_keys::confirms(ui, key, self.on_confirm.is_stop()) => {}
            ("y" | "Y", _) => return self.confirm(ui, &[]),
            _ if is_halt && !self.halts.is_empty() => {
                // A halt needs no confirmation, so it is sent even if the key came too fast.
                return match ui.paste_guard.is_deliberate() {
                    true => self.confirm(ui, &self.halts),
                    false => self.send(ui, self.halts.clone()),
                };
            }
            ("Enter" | "Esc" | "n" | "q", _) => {
                ui.say(Level::Info, "nothing was sent: only y confirms");
                return AfterKey::Close;
            }
            _ => {
                if !self.edit_number(key.code) {
                    dialog_keys::ignore(key, ui);
                }
            }
        }
        AfterKey::Stay
    }

    fn is_dialog(&self) -> bool {
        true
    }

    fn paste(&mut self, text: &str, _: &mut UiState) {
        if let Some((_, input)) = self.focus.and_then(|index| self.texts.get_mut(index)) {
            input.paste(text);
        }
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, area: Rect) {
        let width = WIDTH.min(area.width.saturating_sub(4).into());
        let mut lines = self.targets(ui, width);
        lines.extend(self.notes.iter().flat_map(|(tone, note)| ui.wrap(*tone, note, width)));
        lines.extend(self.fields(width));
        if let Some(message) = self.text(FieldKind::Message) {
            let told = steering_words(&ui.settings.operator, &message);
            lines.extend(ui.wrap(Tone::Quiet, &format!("The agent is told: {told}"), width));
        }
        let mut inside = canvas.panel(area, &self.title, WIDTH, lines.len() + 2);
        canvas.line(&mut take_bottom(&mut inside, 1), self.choices(ui));
        canvas.lines(&mut inside, lines);
    }
}
