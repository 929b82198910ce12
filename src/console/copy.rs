//! What the copy keys take from the selection.

use serde::Serialize;
use serde_json::json;

use super::{
    app::{App, ConsoleEffect},
    keymap::{Act, Copied},
    list::{LogKey, Row},
    targets::shown_mission,
    views::log_row,
};
use crate::{
    fleet::{CallOutcome, ConversationEntry, MissionRun, Stamped, words},
    protocol::{Json, Level},
    text,
};

/// As base64 this is the 100,000 bytes beyond which common terminals drop a copy without a word.
const MAX_BYTES: usize = 74_000;
/// Nothing else can be drawn while a copy crosses a slow line: these take three seconds.
const MAX_SLOW_BYTES: usize = 1_200;

fn json(value: &impl Serialize) -> String {
    Json::of(value).text().into()
}

impl App {
    pub fn copy(&mut self, what: Copied) {
        let inspected = self.inspection.as_ref().map(|open| open.step);
        let unloaded = |mission: &MissionRun| match (what, inspected) {
            (Copied::Id, _) => Vec::new(),
            (Copied::Json, None) => Vec::from_iter(mission.unloaded_definition()),
            (_, Some(step)) => mission
                .step(step)
                .unloaded()
                .into_iter()
                .chain(mission.unloaded_definition())
                .collect(),
            (Copied::Error, None) => Some(mission.current_step())
                .filter(|step| step.error().is_some())
                .map(|step| step.unloaded())
                .unwrap_or_default(),
        };
        if self.lacks_bulk(Act::Copy(what), unloaded) {
            return;
        }

        let (noun, found) = match what {
            Copied::Id => ("id", self.selected_id()),
            Copied::Error => ("error", self.selected_error()),
            Copied::Json => ("JSON", self.selected_json()),
        };
        let Some(found) = found.filter(|text| !text.is_empty()) else {
            return self
                .say(Level::Warning, format!("nothing was copied: there is no {noun} here"));
        };
        // It may be pasted into a shell, where a line break or an escape would act.
        let text =
            if what == Copied::Json { text::clean_json(&found) } else { text::clean(&found) };
        let most = if self.settings.low_bandwidth { MAX_SLOW_BYTES } else { MAX_BYTES };
        let size = words::count(text.len(), "byte");
        if text.len() > most {
            let advice = format!("{} saves the mission to a file", self.key(Act::Save));
            return self
                .say(Level::Warning, format!("not copied: {size} is over {most}; {advice}"));
        }
        let named =
            if what == Copied::Id { text.to_string() } else { format!("the {noun}, {size},") };
        self.say(Level::Info, format!("sent {named} to the terminal's clipboard"));
        self.effects.push(ConsoleEffect::Copy(text.into()));
    }

    fn selected_id(&self) -> Option<String> {
        if let Some(open) = &self.inspection {
            return Some(open.mission.id.to_string());
        }
        match self.list().selected()? {
            Row::Robot(id) | Row::Objective(id) => Some(id.clone()),
            Row::Mission(key) => Some(key.id.to_string()),
            Row::Session(key) => Some(key.id.to_string()),
            Row::Log(key) => log_row(self, key).map(|row| row.runner.into()),
        }
    }

    fn selected_error(&self) -> Option<String> {
        let of_mission = || {
            let (_, mission) = shown_mission(self)?;
            let step =
                self.inspection.as_ref().map_or(mission.current_step(), |o| mission.step(o.step));
            let of_step =
                step.error().or_else(|| step.attempts().iter().rev().find_map(|a| a.error));
            let of_step = of_step.map(String::from);
            if self.inspection.is_some() {
                of_step.or(mission.failure())
            } else {
                mission.failure().or(of_step)
            }
        };
        match self.list().selected().filter(|_| self.inspection.is_none()) {
            Some(Row::Log(key)) => log_row(self, key).map(|row| row.line.text),
            Some(Row::Robot(id)) => {
                let (_, last) = self.fleet.robot(id, self.now)?.last_work()?;
                last.failure().or_else(of_mission)
            }
            Some(Row::Session(key)) => {
                let error = |entry: &Stamped<ConversationEntry>| match &entry.value {
                    ConversationEntry::Error(error) => Some(error.clone()),
                    ConversationEntry::Call(call) if call.outcome() != CallOutcome::Ok => {
                        call.reply().map(String::from)
                    }
                    _ => None,
                };
                let own = match self.read_entry() {
                    Some(entry) => error(entry),
                    None => self.talk(key)?.entries().iter().rev().find_map(error),
                };
                own.or_else(of_mission)
            }
            Some(Row::Objective(id)) => of_mission().or_else(|| {
                let block = self.fleet.objective(id, self.now)?.record().blocked_reason.as_ref()?;
                Some(block.message.clone())
            }),
            _ => of_mission(),
        }
    }

    fn selected_json(&self) -> Option<String> {
        if let Some(open) = &self.inspection {
            let (_, mission) = self.mission(&open.mission)?;
            let planned = || mission.definition()?.json().value()["steps"].get(open.step).map(json);
            return mission.step(open.step).result().map(json).or_else(planned);
        }
        let of_mission = || {
            let (_, mission) = shown_mission(self)?;
            mission.definition().map(json).or_else(|| mission.result().as_ref().map(json))
        };
        match self.list().selected()? {
            Row::Robot(id) => {
                of_mission().or_else(|| self.fleet.robot(id, self.now)?.record().map(json))
            }
            Row::Objective(id) => Some(json(self.fleet.objective(id, self.now)?.record())),
            Row::Log(LogKey::Event(runner, seq)) => {
                Some(json(&self.event_store.event(runner, *seq)?.json))
            }
            Row::Session(_) => match self.read_entry().and_then(|entry| entry.call()) {
                Some(call) => Some(json(
                    &json!({"tool": call.tool, "args": call.args, "result": call.reply()}),
                )),
                None => of_mission(),
            },
            _ => of_mission(),
        }
    }
}
