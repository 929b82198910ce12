//! An agent's events as AHP actions, by the table of Grackle's `mapAgentEvent`.
//!
//! AHP's reducers silently drop what belongs to no open turn or call, and an unfinished turn when
//! the next starts. So the actions of the table come with the starts and ends that they lack.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::actions;
use crate::protocol::{AgentActivity, AgentEventFields, Millis, ToolResult, ToolUse, Usage};

const MAX_CALLS: usize = 1_000;
/// How much of a result is repeated as a notification, in UTF-16 units.
const ECHO_UNITS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disposition {
    Mapped,
    /// It has no action; what counts of it is in the context.
    Carried,
    Dropped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    /// The event's place in its session, from 0.
    pub index: u64,
    pub kind: String,
    pub disposition: Disposition,
    pub detail: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mapped {
    pub actions: Vec<Value>,
    pub note: Note,
}

/// A session's `_meta`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    runtime_session_id: Option<String>,
    #[serde(flatten)]
    usage: Usage,
}

/// All that the mapper remembers of one session. A saved copy goes on with the same ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    turn: Option<Turn>,
    ended_turn: Option<String>,
    /// Unanswered, the newest last.
    open_calls: VecDeque<(String, ToolUse)>,
    /// Numbers the synthetic ids of parts and of calls.
    counter: u64,
    event_index: u64,
    pub meta: Meta,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Turn {
    id: String,
    started_at: Millis,
    /// The ids of the calls that were started in it.
    calls: VecDeque<String>,
}

impl Context {
    /// `at` is when the event happened.
    pub fn map(&mut self, event: &AgentEventFields, at: Millis) -> Mapped {
        let index = self.event_index;
        self.event_index += 1;
        let at = actions::representable(at);
        let mut mapping = Mapping { context: self, event, index, at, actions: Vec::new() };
        let (disposition, detail) = mapping.run();
        let note = Note { index, kind: event.kind.clone(), disposition, detail };
        Mapped { actions: mapping.actions, note }
    }
}

/// One event on its way through.
struct Mapping<'a> {
    context: &'a mut Context,
    event: &'a AgentEventFields,
    index: u64,
    at: Millis,
    actions: Vec<Value>,
}

type Verdict = (Disposition, &'static str);

impl Mapping<'_> {
    fn run(&mut self) -> Verdict {
        use Disposition::{Carried, Dropped, Mapped};
        match self.event.activity() {
            AgentActivity::TurnStarted(message) => {
                let id =
                    self.event.turn().map_or_else(|| format!("turn-{}", self.index), String::from);
                if let Some(unfinished) = self.context.turn.take() {
                    let duration = (self.at - unfinished.started_at).max(0);
                    self.actions.push(actions::turn_cancelled(unfinished.id, duration));
                }
                self.context.open_calls.clear();
                self.start_turn(id, Some(message));
                (Mapped, "starts a turn")
            }
            AgentActivity::TurnComplete => {
                let Some((id, duration)) = self.end_turn() else {
                    return (Dropped, "no turn is open");
                };
                if self.context.turn.is_none() {
                    self.context.open_calls.clear();
                }
                self.actions.push(actions::turn_complete(id, duration));
                (Mapped, "ends its turn")
            }
            AgentActivity::Text(text) => self.within_turn(|this, turn| {
                let id = this.synthetic_id("part");
                this.actions.push(actions::markdown(turn, id, text));
            }),
            AgentActivity::System(text) => {
                self.within_turn(|this, turn| this.actions.push(actions::notification(turn, text)))
            }
            AgentActivity::ToolUse(tool) => {
                self.within_turn(|this, turn| this.use_tool(turn, tool))
            }
            AgentActivity::ToolResult(result) => {
                self.within_turn(|this, turn| this.answer(turn, result))
            }
            AgentActivity::Error(message) => self.fail(message, true),
            AgentActivity::Status(word) if self.event.is_fatal_status() => {
                self.fail(format!("Session {word}"), word == "failed")
            }
            AgentActivity::Usage(usage) => {
                self.context.meta.usage.add(usage);
                (Carried, "added to the totals in _meta")
            }
            AgentActivity::RuntimeSessionId(id) => {
                if !id.is_empty() {
                    self.context.meta.runtime_session_id = Some(id);
                }
                (Carried, "kept in _meta")
            }
            AgentActivity::Diagnostic => (Carried, "telemetry, not conversation"),
            AgentActivity::InputNeeded => (Dropped, "only advisory"),
            AgentActivity::Status(_) => (Dropped, "AHP tells this from the turns"),
            AgentActivity::Other { .. } => (Dropped, "no AHP action has its meaning"),
        }
    }

    fn synthetic_id(&mut self, prefix: &str) -> String {
        self.context.counter += 1;
        format!("{prefix}-{}", self.context.counter - 1)
    }

    fn start_turn(&mut self, id: String, message: Option<String>) {
        self.actions.push(actions::turn_started(&id, self.at, message));
        self.context.turn = Some(Turn { id, started_at: self.at, calls: VecDeque::new() });
    }

    /// The event's own, else the open one. A log can begin in the middle of a turn.
    fn turn_id(&mut self) -> Option<String> {
        let Some(named) = self.event.turn() else {
            return self.context.turn.as_ref().map(|turn| turn.id.clone());
        };
        if self.context.turn.is_none() && self.context.ended_turn.as_deref() != Some(named) {
            self.start_turn(named.into(), None);
        }
        Some(named.into())
    }

    /// The turn that the event ends, and how long that took.
    fn end_turn(&mut self) -> Option<(String, i64)> {
        let id = self.turn_id()?;
        let Some(turn) = self.context.turn.take_if(|turn| turn.id == id) else {
            return Some((id, 0));
        };
        self.context.ended_turn = Some(turn.id);
        Some((id, (self.at - turn.started_at).max(0)))
    }

    /// With no turn open, the event gets one of its own.
    fn within_turn(&mut self, emit: impl FnOnce(&mut Self, &str)) -> Verdict {
        if let Some(turn) = self.turn_id().filter(|_| self.context.turn.is_some()) {
            emit(self, &turn);
            return (Disposition::Mapped, "part of its turn");
        }
        let turn = format!("turn-orphan-{}", self.index);
        self.actions.push(actions::turn_started(&turn, self.at, None));
        emit(self, &turn);
        self.actions.push(actions::turn_complete(turn, 0));
        (Disposition::Mapped, "an orphan, in a turn of its own")
    }

    fn fail(&mut self, message: String, counts_without_turn: bool) -> Verdict {
        match self.end_turn() {
            Some((id, duration)) => {
                self.actions.push(actions::turn_failed(id, duration, message));
                (Disposition::Mapped, "ends its turn with an error")
            }
            None if counts_without_turn => {
                self.actions.push(actions::creation_failed(message));
                (Disposition::Mapped, "fails the session")
            }
            None => (Disposition::Dropped, "no turn is open"),
        }
    }

    fn begin_call(&mut self, turn: &str, id: &str, tool: &ToolUse) {
        self.actions.extend(actions::call_began(turn, id, tool));
        if let Some(turn) = &mut self.context.turn {
            remember(&mut turn.calls, id.into());
        }
    }

    fn use_tool(&mut self, turn: &str, tool: ToolUse) {
        let id = self.event.call_id().map_or_else(|| self.synthetic_id("tc"), String::from);
        self.begin_call(turn, &id, &tool);
        remember(&mut self.context.open_calls, (id, tool));
    }

    /// By its id, else the newest open call.
    fn answer(&mut self, turn: &str, result: ToolResult) {
        let (named, open) = (self.event.call_id(), &mut self.context.open_calls);
        let place = open.iter().rposition(|(id, _)| named.is_none_or(|named| named == id));
        let (id, tool) = place.and_then(|place| open.remove(place)).unwrap_or_else(|| {
            let id = named.map_or_else(|| self.synthetic_id("tc-orphan-result"), String::from);
            (id, ToolUse::unknown())
        });
        if !self.context.turn.as_ref().is_some_and(|turn| turn.calls.contains(&id)) {
            self.begin_call(turn, &id, &tool);
        }
        let whole = self.event.content.as_deref().unwrap_or_default();
        self.actions.push(actions::call_complete(turn, &id, &result, whole));
        if result.success && !result.text.is_empty() {
            self.actions.push(actions::notification(turn, echo(&result.text)));
        }
    }
}

fn remember<T>(calls: &mut VecDeque<T>, call: T) {
    if calls.len() == MAX_CALLS {
        calls.pop_front();
    }
    calls.push_back(call);
}

/// Cut where JavaScript would, but never inside a character.
fn echo(text: &str) -> String {
    let mut units = 0;
    let cut = text.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > ECHO_UNITS
    });
    cut.map_or_else(|| text.into(), |(at, _)| format!("{}...", &text[..at]))
}
