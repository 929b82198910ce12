//! The first dialog of a new mission: start from nothing, from an earlier mission, or from a file.

use std::path::PathBuf;

use itertools::Itertools;

use super::{
    editor::Editor,
    launch::Destination,
    overlay::{AfterKey, Overlay},
    text_field::TextField,
};
use crate::{console::prelude::*, draft, protocol::Json};

const BLANK: &str = r#"{
  "name": "new mission",
  "steps": [
    {"id": "step1", "capability": "", "inputs": {}}
  ]
}
"#;
const LISTED: usize = 8;
/// Earlier missions are looked for among this many of the newest.
const SEARCHED: usize = 2_000;

pub struct NewMission {
    robots: String,
    /// The label and the text of each mission to start from.
    choices: Vec<(String, String)>,
    choice: usize,
    path: TextField,
    is_reading: bool,
}

/// Opens the editor on `text`, for the marked or selected robots.
pub fn edit_new(ui: &UiState, text: &str) -> Option<Box<dyn Overlay>> {
    Some(Box::new(Editor::of_new(ui, Destination::chosen(ui).ok()?, text)))
}

/// The editor completes and indents only JSON, so it gets that in place of a mission in YAML.
pub fn as_json(ui: &mut UiState, text: String) -> String {
    let is_json = Json::parse(text.trim_start_matches('\u{feff}')).is_ok();
    let Some(mission) = draft::parse(&text).ok().filter(|_| !is_json) else { return text };
    ui.say(Level::Info, "this is the file's YAML as JSON; the file stays as it is");
    draft::pretty(&mission)
}

impl NewMission {
    pub fn open(ui: &mut UiState, path: Option<&str>) -> Result<Self, String> {
        let robots = Destination::chosen(ui)?.words();
        let recent =
            ui.shown_mission().into_iter().chain(ui.fleet.ranked_missions(ui.now).take(SEARCHED));
        let plans = recent.filter_map(|(_, run)| {
            Some((run.title(), run.full_definition().filter(|_| !run.is_observed())?))
        });
        let earlier = plans.unique_by(|(title, _)| *title).take(LISTED).map(|(title, plan)| {
            let steps = words::list(plan.steps().iter().map(|step| &step.capability), 4);
            (format!("{title}{SEPARATOR}{steps}"), draft::pretty(&draft::on_robot(plan, None)))
        });
        let choices =
            [("an empty mission".into(), BLANK.into())].into_iter().chain(earlier).collect();
        let mut dialog = Self {
            robots,
            choices,
            choice: 0,
            path: TextField::new(path.unwrap_or_default()),
            is_reading: false,
        };
        dialog.read_file(ui);
        Ok(dialog)
    }

    /// Returns false if no path has been typed.
    fn read_file(&mut self, ui: &mut UiState) -> bool {
        let typed = self.path.text().trim();
        let at_home =
            typed.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        self.is_reading = !typed.is_empty();
        ui.effects.extend(
            self.is_reading.then(|| ConsoleEffect::Read(at_home.unwrap_or(PathBuf::from(typed)))),
        );
        self.is_reading
    }
}

impl Overlay for NewMission {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        self.is_reading = false;
        match key.code {
            KeyCode::Esc => return AfterKey::Close,
            KeyCode::Enter if self.read_file(ui) => {}
            KeyCode::Enter => {
                return edit_new(ui, &self.choices[self.choice].1)
                    .map_or(AfterKey::Close, AfterKey::Open);
            }
            KeyCode::Up => {
                (self.choice, self.path) = (self.choice.saturating_sub(1), TextField::default())
            }
            KeyCode::Down => {
                (self.choice, self.path) =
                    ((self.choice + 1).min(self.choices.len() - 1), TextField::default())
            }
            KeyCode::Home if self.path.text().is_empty() => self.choice = 0,
            KeyCode::End if self.path.text().is_empty() => self.choice = self.choices.len() - 1,
            _ => self.path.key(key),
        }
        AfterKey::Stay
    }

    fn awaits_file(&self) -> bool {
        self.is_reading
    }

    fn paste(&mut self, text: &str, _: &mut UiState) {
        self.path.paste(text);
    }

    fn draw(&self, _: &UiState, canvas: &mut Canvas, area: Rect) {
        let title = format!("New mission on {}: start from", self.robots);
        let mut inside = canvas.panel(area, &title, 76, self.choices.len() + 1);
        let has_path = !self.path.text().is_empty();
        let choices = self.choices.iter().enumerate().map(|(index, (label, _))| {
            match index == self.choice && !has_path {
                true => strong(format!("{} ", glyph::CURSOR)).and(Tone::Selected, label),
                false => plain(label).indented(2),
            }
        });
        let file = match has_path {
            true => strong(format!("{} the file ", glyph::CURSOR)).then(self.path.phrase(60)),
            false => quiet("  a file: type its path"),
        };
        canvas.lines(&mut inside, choices.chain([file]));
    }

    fn hints(&self, _: &UiState) -> Phrase {
        Phrase::default().hint("Enter", "edit it").hint("Up Down", "choose").hint("Esc", "close")
    }
}
