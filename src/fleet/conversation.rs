//! Arranges an agent session for reading: its turns, its text, and each call with its result.

use std::{collections::HashMap, sync::Arc};

use super::{CallOutcome, Stamped, ToolCall, agent::ParsedAgentEvent};
use crate::protocol::{AgentActivity, Millis, Usage};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    /// The entries are sorted by the `seq` of their first events.
    entries: Vec<Stamped<ConversationEntry>>,
    pub usage: Usage,
    pub turns: usize,
    pub calls: usize,
    /// The status that the agent last reported. It is cleared when the agent next does something.
    pub status: Option<String>,
    /// Each `usize` in this struct is an index into `entries`.
    active_turn: Option<usize>,
    last_turn: Option<usize>,
    turns_by_id: HashMap<String, usize>,
    /// The unanswered calls, newest last. A result without an id is paired with the last one.
    open_calls: Vec<usize>,
    unanswered_by_id: HashMap<String, usize>,
    last_result: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConversationEntry {
    Turn(AgentTurn),
    Text(String),
    Call(ToolCall),
    Error(String),
    /// A system message, or an event of a type that reins does not know.
    Remark {
        kind: String,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct AgentTurn {
    pub id: Option<String>,
    pub prompt: String,
    pub outcome: CallOutcome,
    pub duration_ms: Option<u64>,
    pub usage: Usage,
}

impl ConversationEntry {
    pub fn call(&self) -> Option<&ToolCall> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }
}

impl Conversation {
    /// Returns the entries, oldest first.
    pub fn entries(&self) -> &[Stamped<ConversationEntry>] {
        &self.entries
    }

    /// Finds an entry by the `seq` of its first event.
    pub fn entry(&self, seq: u64) -> Option<&Stamped<ConversationEntry>> {
        self.entries.get(self.entries.binary_search_by_key(&seq, |entry| entry.seq).ok()?)
    }

    /// Returns the `seq` of the call that has just been answered, or else of the newest entry.
    pub fn last_changed_seq(&self) -> Option<u64> {
        let answered = self.last_result.and_then(|position| self.entries.get(position));
        answered.or(self.entries.last()).map(|entry| entry.seq)
    }

    pub fn last_turn(&self) -> Option<&AgentTurn> {
        match &self.entries.get(self.last_turn?)?.value {
            ConversationEntry::Turn(turn) => Some(turn),
            _ => None,
        }
    }

    /// Lists the calls that are still running, newest first.
    pub fn running_calls(&self) -> impl Iterator<Item = &ToolCall> {
        let open = self.open_calls.iter().rev().filter_map(|position| self.call(*position));
        open.filter(|call| call.outcome() == CallOutcome::Running)
    }

    fn call(&self, position: usize) -> Option<&ToolCall> {
        self.entries.get(position)?.call()
    }

    fn call_mut(&mut self, position: usize) -> Option<&mut ToolCall> {
        match &mut self.entries.get_mut(position)?.value {
            ConversationEntry::Call(call) => Some(call),
            _ => None,
        }
    }

    fn turn_mut(&mut self, position: Option<usize>) -> Option<(Millis, &mut AgentTurn)> {
        match self.entries.get_mut(position?)? {
            Stamped { at, value: ConversationEntry::Turn(turn), .. } => Some((*at, turn)),
            _ => None,
        }
    }

    fn push(&mut self, event: &Stamped<ParsedAgentEvent>, value: ConversationEntry) -> usize {
        self.entries.push(Stamped { seq: event.seq, at: event.at, value });
        self.entries.len() - 1
    }

    /// Events must come in the order of their `seq`.
    pub(super) fn add(&mut self, event: &Arc<Stamped<ParsedAgentEvent>>, present: bool) {
        let named_turn = event.turn_id.as_ref().and_then(|id| self.turns_by_id.get(id)).copied();
        let previous_result = self.last_result.take();
        match &event.activity {
            AgentActivity::TurnStarted(prompt) => self.begin_turn(event, prompt, present),
            AgentActivity::TurnComplete
                if named_turn.is_none_or(|n| Some(n) == self.active_turn) =>
            {
                self.end_turn(CallOutcome::Ok, Some(event.at));
            }
            AgentActivity::Text(text) => self.add_text(event, text),
            AgentActivity::ToolUse(_) => {
                let position = self.begin_call(event, present);
                self.open_calls.push(position);
                self.unanswered_by_id.extend(event.call_id.clone().map(|id| (id, position)));
                self.status = None;
            }
            AgentActivity::ToolResult(_) => {
                self.last_result = Some(self.add_result(event, present))
            }
            AgentActivity::Usage(usage) => {
                self.usage.add(*usage);
                if let Some((_, turn)) = self.turn_mut(named_turn.or(self.last_turn)) {
                    turn.usage.add(*usage);
                }
            }
            AgentActivity::Error(message) => {
                self.push(event, ConversationEntry::Error(message.clone()));
                self.end_turn(CallOutcome::Failed, Some(event.at));
            }
            AgentActivity::Status(word) => self.set_status(event, word),
            AgentActivity::InputNeeded => self.status = Some("waiting_input".into()),
            AgentActivity::System(text) => {
                // Skip the system message in which newer agent logs repeat the start of a result.
                let reply = previous_result.and_then(|position| self.call(position)?.reply());
                if !reply.is_some_and(|reply| reply.starts_with(text.trim_end_matches("..."))) {
                    self.push(
                        event,
                        ConversationEntry::Remark { kind: "system".into(), text: text.clone() },
                    );
                }
            }
            AgentActivity::Other { kind, content } => {
                self.push(
                    event,
                    ConversationEntry::Remark { kind: kind.clone(), text: content.clone() },
                );
            }
            AgentActivity::TurnComplete
            | AgentActivity::Diagnostic
            | AgentActivity::RuntimeSessionId(_) => {}
        }
    }

    fn begin_turn(&mut self, event: &Stamped<ParsedAgentEvent>, prompt: &str, present: bool) {
        self.end_turn(CallOutcome::Unknown, None);
        let turn = AgentTurn {
            id: event.turn_id.clone(),
            prompt: prompt.into(),
            outcome: if present { CallOutcome::Running } else { CallOutcome::Unknown },
            duration_ms: None,
            usage: Usage::default(),
        };
        let position = self.push(event, ConversationEntry::Turn(turn));
        self.turns_by_id.extend(event.turn_id.clone().map(|id| (id, position)));
        (self.active_turn, self.last_turn, self.status) = (Some(position), Some(position), None);
        self.turns += 1;
    }

    /// Ends the turn. Its open calls stop counting as running, but a result with an id still pairs.
    fn end_turn(&mut self, outcome: CallOutcome, at: Option<Millis>) {
        let active = self.active_turn.take();
        if let Some((started_at, turn)) = self.turn_mut(active) {
            turn.outcome = outcome;
            turn.duration_ms = at.map(|at| (at - started_at).max(0) as u64);
        }
        let open = std::mem::take(&mut self.open_calls);
        for position in &open {
            self.call_mut(*position).into_iter().for_each(|call| call.present = false);
        }
        // After an error, a result without an id may still come.
        if outcome == CallOutcome::Failed {
            self.open_calls = open;
        }
    }

    fn set_status(&mut self, event: &Stamped<ParsedAgentEvent>, word: &str) {
        if event.is_fatal {
            if !matches!(
                self.entries.last().map(|last| &last.value),
                Some(ConversationEntry::Error(_))
            ) {
                self.push(
                    event,
                    ConversationEntry::Error(format!("the agent's status became {word}")),
                );
            }
            self.end_turn(CallOutcome::Failed, Some(event.at));
        } else if event.is_last {
            self.end_turn(CallOutcome::Ok, Some(event.at));
        }
        self.status = Some(word.into());
    }

    /// Joins consecutive text into one entry, since some agents send only a few letters at a time.
    fn add_text(&mut self, event: &Stamped<ParsedAgentEvent>, text: &str) {
        self.status = None;
        match self.entries.last_mut().map(|last| &mut last.value) {
            Some(ConversationEntry::Text(so_far)) => {
                let is_new_paragraph =
                    so_far.ends_with(['.', '!', '?', ':']) && text.starts_with(char::is_uppercase);
                so_far.extend(is_new_paragraph.then_some('\n'));
                so_far.push_str(text);
            }
            _ if text.trim().is_empty() => {}
            _ => drop(self.push(event, ConversationEntry::Text(text.into()))),
        }
    }

    fn begin_call(&mut self, event: &Arc<Stamped<ParsedAgentEvent>>, present: bool) -> usize {
        let mut call = ToolCall::default();
        call.apply(event.clone(), present);
        self.calls += 1;
        self.push(event, ConversationEntry::Call(call))
    }

    /// Pairs a result with the call that has its id or, if it has no id, with the newest open call.
    /// A result that matches no call gets an entry of its own.
    fn add_result(&mut self, event: &Arc<Stamped<ParsedAgentEvent>>, present: bool) -> usize {
        let asked = match &event.call_id {
            Some(id) => self.unanswered_by_id.remove(id),
            None => self.open_calls.last().copied(),
        };
        self.open_calls.retain(|open| Some(*open) != asked);
        let unanswered = asked.and_then(|position| Some((position, self.call_mut(position)?)));
        match unanswered.filter(|(_, call)| call.reply().is_none()) {
            Some((position, call)) => {
                call.apply(event.clone(), present);
                position
            }
            None => self.begin_call(event, present),
        }
    }
}
