//! Abridges events by leaving out large inputs, outputs and texts, so that state loads quickly.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Body, Event, Json, Millis, Mission, StepResult, addressed_robot, json::shorten_text};

/// A smaller event is always sent whole. This much takes a quarter of a second at 64 kbit/s.
const LARGE_EVENT_BYTES: usize = 2 << 10;
/// An abridged event keeps at most this many bytes of each value or text.
const KEPT_BYTES: usize = 512;

impl Json {
    /// Replaces a large value with a note of its size. Returns how many bytes were left out.
    pub fn abridge(&mut self) -> usize {
        let bytes = self.text().len();
        if bytes <= KEPT_BYTES {
            return 0;
        }
        let mut note = json!({ "bytes_not_loaded": bytes });
        if let Some(robot_id) = addressed_robot(self).filter(|id| id.len() < KEPT_BYTES / 2) {
            note["robot_id"] = robot_id.as_str().into();
        }
        *self = Self::of(&note);
        bytes.saturating_sub(self.text().len())
    }
}

fn abridge_text(text: &mut String) -> usize {
    let bytes = text.len();
    if shorten_text(text, KEPT_BYTES) {
        text.shrink_to_fit();
    }
    bytes - text.len()
}

impl StepResult {
    /// Shortens the result's large values and texts. Returns how many bytes were left out.
    pub fn abridge(&mut self) -> usize {
        let values = [Some(&mut self.inputs), self.outputs.as_mut()].into_iter().flatten();
        let texts = [self.message.as_mut(), self.error.as_mut()].into_iter().flatten();
        values.map(Json::abridge).chain(texts.map(abridge_text)).sum()
    }
}

impl Mission {
    /// Abridges the large inputs of the mission's steps. Returns how many bytes were left out.
    fn abridge(&mut self) -> usize {
        let (mut plan, mut bytes) = (self.json().value(), 0);
        let steps = plan.get_mut("steps").and_then(|steps| steps.as_array_mut());
        for inputs in steps.into_iter().flatten().filter_map(|step| step.get_mut("inputs")) {
            let mut short = Json::of(inputs);
            bytes += short.abridge();
            *inputs = short.value();
        }
        if let Ok(abridged) = Self::from_json(Json::of(&plan)) {
            *self = abridged;
        }
        bytes
    }
}

impl Event {
    /// Returns the event's text in abridged form, or `None` if there is nothing large to leave out.
    pub fn abridged(&self) -> Option<Json> {
        #[derive(Serialize)]
        struct Abridged {
            seq: u64,
            at: Millis,
            #[serde(flatten)]
            body: Body,
            abridged: bool,
        }
        let mut body = (self.json.text().len() > LARGE_EVENT_BYTES).then(|| self.body.clone())?;
        let left_out = match &mut body {
            Body::MissionStarted(started) => started.mission.abridge(),
            Body::StepStarted(step) => step.inputs.abridge(),
            Body::AttemptFailed(failed) => abridge_text(&mut failed.error),
            Body::Transcript(transcript) => transcript.entry.result.abridge(),
            Body::MissionFinished(finished) => abridge_text(&mut finished.result.summary),
            _ => 0,
        };
        (left_out > 0)
            .then(|| Json::of(&Abridged { seq: self.seq, at: self.at, body, abridged: true }))
    }

    /// Abridges an event that is given as text. A small event is returned unchanged.
    pub fn abridge_text(json: Json) -> Json {
        let large = (json.text().len() > LARGE_EVENT_BYTES).then(|| Self::decode(json.clone()));
        large.and_then(|event| event.abridged()).unwrap_or(json)
    }

    pub fn is_abridged(&self) -> bool {
        #[derive(Deserialize)]
        struct Mark {
            abridged: bool,
        }
        // This runs for every event, so parse the text again only if it contains the word.
        self.json.text().contains("abridged")
            && self.json.read::<Mark>().is_ok_and(|mark| mark.abridged)
    }
}
