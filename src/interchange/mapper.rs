//! Converts an agent's events to Agent Host Protocol (AHP) actions, as Grackle's `mapAgentEvent` does.
//!
//! A reader of AHP silently drops an action that belongs to no open turn or call, and drops an
//! unfinished turn when the next one starts. So the mapper adds any missing starts and ends.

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
    /// The event produces no action of its own, but its data may be kept in the session's `_meta`.
    Carried,
    Dropped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MappingNote {
    /// The event's position in its session, counted from 0.
    pub index: u64,
    pub kind: String,
    pub disposition: Disposition,
    pub detail: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mapped {
    pub actions: Vec<Value>,
    pub note: MappingNote,
}

/// The session's totals and runtime id, which AHP carries in its `_meta` field.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    runtime_session_id: Option<String>,
    #[serde(flatten)]
    usage: Usage,
}

/// The mapper's state for one session. A saved and restored copy generates the same ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionMapper {
    turn: Option<OpenTurn>,
    ended_turn: Option<String>,
    /// The tool calls that have no result yet, with the newest last.
    open_calls: VecDeque<(String, ToolUse)>,
    /// The next number to use in a generated id, such as `part-3` or `tc-4`.
    counter: u64,
    event_index: u64,
    pub meta: Meta,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OpenTurn {
    id: String,
    started_at: Millis,
    /// The ids of the tool calls that were started in this turn.
    calls: VecDeque<String>,
}

impl SessionMapper {
    /// Converts one event, which happened at the time `at`.
    pub fn map(&mut self, event: &AgentEventFields, at: Millis) -> Mapped {
        let index = self.event_index;
        self.event_index += 1;
        let at = actions::representable(at);
        let mut mapping = Mapping { mapper: self, event, index, at, actions: Vec::new() };
        let (disposition, detail) = mapping.run();
        let note = MappingNote { index, kind: event.kind.clone(), disposition, detail };
        Mapped { actions: mapping.actions, note }
    }
}

/// The working state while one event is being converted.
struct Mapping<'a> {
    mapper: &'a mut SessionMapper,
    event: &'a AgentEventFields,
    index: u64,
    at: Millis,
    actions: Vec<Value>,
}

type Classification = (Disposition, &'static str);

impl Mapping<'_> {
    fn run(&mut self) -> Classification {
        use Disposition::{Carried, Dropped, Mapped};
        match self.event.activity() {
            AgentActivity::TurnStarted(message) => {
                let id =
                    self.event.turn().map_or_else(|| format!("turn-{}", self.index), String::from);
                if let Some(unfinished) = self.mapper.turn.take() {
                    let duration = (self.at - unfinished.started_at).max(0);
                    self.actions.push(actions::turn_cancelled(unfinished.id, duration));
                }
                self.mapper.open_calls.clear();
                self.start_turn(id, Some(message));
                (Mapped, "starts a turn")
            }
            AgentActivity::TurnComplete => {
                let Some((id, duration)) = self.end_turn() else {
                    return (Dropped, "no turn is open");
                };
                if self.mapper.turn.is_none() {
                    self.mapper.open_calls.clear();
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
                self.within_turn(|this, turn| this.complete_call(turn, result))
            }
            AgentActivity::Error(message) => self.fail(message, true),
            AgentActivity::Status(word) if self.event.is_fatal_status() => {
                self.fail(format!("Session {word}"), word == "failed")
            }
            AgentActivity::Usage(usage) => {
                self.mapper.meta.usage.add(usage);
                (Carried, "added to the totals in _meta")
            }
            AgentActivity::RuntimeSessionId(id) => {
                if !id.is_empty() {
                    self.mapper.meta.runtime_session_id = Some(id);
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
        self.mapper.counter += 1;
        format!("{prefix}-{}", self.mapper.counter - 1)
    }

    fn start_turn(&mut self, id: String, message: Option<String>) {
        self.actions.push(actions::turn_started(&id, self.at, message));
        self.mapper.turn = Some(OpenTurn { id, started_at: self.at, calls: VecDeque::new() });
    }

    /// Returns the turn that the event names, or else the open one. It starts a named turn if none
    /// is open, because a log can begin in the middle of a turn.
    fn turn_id(&mut self) -> Option<String> {
        let Some(named) = self.event.turn() else {
            return self.mapper.turn.as_ref().map(|turn| turn.id.clone());
        };
        if self.mapper.turn.is_none() && self.mapper.ended_turn.as_deref() != Some(named) {
            self.start_turn(named.into(), None);
        }
        Some(named.into())
    }

    /// Ends the event's turn, and returns its id and duration.
    fn end_turn(&mut self) -> Option<(String, i64)> {
        let id = self.turn_id()?;
        let Some(turn) = self.mapper.turn.take_if(|turn| turn.id == id) else {
            return Some((id, 0));
        };
        self.mapper.ended_turn = Some(turn.id);
        Some((id, (self.at - turn.started_at).max(0)))
    }

    /// Calls `emit` inside the open turn or, if none is open, inside a turn made just for this event.
    fn within_turn(&mut self, emit: impl FnOnce(&mut Self, &str)) -> Classification {
        if let Some(turn) = self.turn_id().filter(|_| self.mapper.turn.is_some()) {
            emit(self, &turn);
            return (Disposition::Mapped, "part of its turn");
        }
        let turn = format!("turn-orphan-{}", self.index);
        self.actions.push(actions::turn_started(&turn, self.at, None));
        emit(self, &turn);
        self.actions.push(actions::turn_complete(turn, 0));
        (Disposition::Mapped, "an orphan, in a turn of its own")
    }

    fn fail(&mut self, message: String, counts_without_turn: bool) -> Classification {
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
        if let Some(turn) = &mut self.mapper.turn {
            remember(&mut turn.calls, id.into());
        }
    }

    fn use_tool(&mut self, turn: &str, tool: ToolUse) {
        let id = self.event.call_id().map_or_else(|| self.synthetic_id("tc"), String::from);
        self.begin_call(turn, &id, &tool);
        remember(&mut self.mapper.open_calls, (id, tool));
    }

    /// Completes the call that has the result's id or, if the result has no id, the newest open call.
    fn complete_call(&mut self, turn: &str, result: ToolResult) {
        let (named, open) = (self.event.call_id(), &mut self.mapper.open_calls);
        let position = open.iter().rposition(|(id, _)| named.is_none_or(|named| named == id));
        let (id, tool) = position.and_then(|position| open.remove(position)).unwrap_or_else(|| {
            let id = named.map_or_else(|| self.synthetic_id("tc-orphan-result"), String::from);
            (id, ToolUse::unknown())
        });
        if !self.mapper.turn.as_ref().is_some_and(|turn| turn.calls.contains(&id)) {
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

/// Shortens a result to the length that Grackle's JavaScript does, but never inside a character.
fn echo(text: &str) -> String {
    let mut units = 0;
    let cut = text.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > ECHO_UNITS
    });
    cut.map_or_else(|| text.into(), |(at, _)| format!("{}...", &text[..at]))
}
