//! One agent session as a reader wants it: turns, what was said, and calls with their results.

use std::{collections::HashMap, sync::Arc};

use super::{CallOutcome, Stamped, ToolCall, agent::Act};
use crate::protocol::{AgentActivity, Millis, Usage};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    /// In the order of their first events.
    entries: Vec<Stamped<ConversationEntry>>,
    pub usage: Usage,
    pub turns: usize,
    pub calls: usize,
    /// The agent's own last word for how it stands, until it next does something.
    pub status: Option<String>,
    /// These are places in `entries`.
    active_turn: Option<usize>,
    last_turn: Option<usize>,
    turns_by_id: HashMap<String, usize>,
    /// Calls that a result without an id may answer, the newest last.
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
    /// A system message, or an event of a type that has no view of its own.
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
    /// Oldest first.
    pub fn entries(&self) -> &[Stamped<ConversationEntry>] {
        &self.entries
    }

    /// By the `seq` of its first event.
    pub fn entry(&self, seq: u64) -> Option<&Stamped<ConversationEntry>> {
        self.entries.get(self.entries.binary_search_by_key(&seq, |entry| entry.seq).ok()?)
    }

    /// The `seq` of the call that the newest event answered, else of the newest entry.
    pub fn last_changed_seq(&self) -> Option<u64> {
        let answered = self.last_result.and_then(|place| self.entries.get(place));
        answered.or(self.entries.last()).map(|entry| entry.seq)
    }

    pub fn last_turn(&self) -> Option<&AgentTurn> {
        match &self.entries.get(self.last_turn?)?.value {
            ConversationEntry::Turn(turn) => Some(turn),
            _ => None,
        }
    }

    /// Newest first.
    pub fn running_calls(&self) -> impl Iterator<Item = &ToolCall> {
        let open = self.open_calls.iter().rev().filter_map(|place| self.call(*place));
        open.filter(|call| call.outcome() == CallOutcome::Running)
    }

    fn call(&self, place: usize) -> Option<&ToolCall> {
        self.entries.get(place)?.call()
    }

    fn call_mut(&mut self, place: usize) -> Option<&mut ToolCall> {
        match &mut self.entries.get_mut(place)?.value {
            ConversationEntry::Call(call) => Some(call),
            _ => None,
        }
    }

    fn turn_mut(&mut self, place: Option<usize>) -> Option<(Millis, &mut AgentTurn)> {
        match self.entries.get_mut(place?)? {
            Stamped { at, value: ConversationEntry::Turn(turn), .. } => Some((*at, turn)),
            _ => None,
        }
    }

    fn push(&mut self, act: &Stamped<Act>, value: ConversationEntry) -> usize {
        self.entries.push(Stamped { seq: act.seq, at: act.at, value });
        self.entries.len() - 1
    }

    /// Events must come in the order of their `seq`.
    pub(super) fn add(&mut self, act: &Arc<Stamped<Act>>, present: bool) {
        let named_turn = act.turn_id.as_ref().and_then(|id| self.turns_by_id.get(id)).copied();
        let echoed = self.last_result.take();
        match &act.activity {
            AgentActivity::TurnStarted(prompt) => self.begin_turn(act, prompt, present),
            AgentActivity::TurnComplete
                if named_turn.is_none_or(|n| Some(n) == self.active_turn) =>
            {
                self.end_turn(CallOutcome::Ok, Some(act.at));
            }
            AgentActivity::Text(text) => self.say(act, text),
            AgentActivity::ToolUse(_) => {
                let place = self.begin_call(act, present);
                self.open_calls.push(place);
                self.unanswered_by_id.extend(act.call_id.clone().map(|id| (id, place)));
                self.status = None;
            }
            AgentActivity::ToolResult(_) => self.last_result = Some(self.answer(act, present)),
            AgentActivity::Usage(usage) => {
                self.usage.add(*usage);
                if let Some((_, turn)) = self.turn_mut(named_turn.or(self.last_turn)) {
                    turn.usage.add(*usage);
                }
            }
            AgentActivity::Error(message) => {
                self.push(act, ConversationEntry::Error(message.clone()));
                self.end_turn(CallOutcome::Failed, Some(act.at));
            }
            AgentActivity::Status(word) => self.stand(act, word),
            AgentActivity::InputNeeded => self.status = Some("waiting_input".into()),
            AgentActivity::System(text) => {
                // Newer logs repeat the start of each result as a system message.
                let reply = echoed.and_then(|place| self.call(place)?.reply());
                if !reply.is_some_and(|reply| reply.starts_with(text.trim_end_matches("..."))) {
                    self.push(
                        act,
                        ConversationEntry::Remark { kind: "system".into(), text: text.clone() },
                    );
                }
            }
            AgentActivity::Other { kind, content } => {
                self.push(
                    act,
                    ConversationEntry::Remark { kind: kind.clone(), text: content.clone() },
                );
            }
            AgentActivity::TurnComplete
            | AgentActivity::Diagnostic
            | AgentActivity::RuntimeSessionId(_) => {}
        }
    }

    fn begin_turn(&mut self, act: &Stamped<Act>, prompt: &str, present: bool) {
        self.end_turn(CallOutcome::Unknown, None);
        let turn = AgentTurn {
            id: act.turn_id.clone(),
            prompt: prompt.into(),
            outcome: if present { CallOutcome::Running } else { CallOutcome::Unknown },
            duration_ms: None,
            usage: Usage::default(),
        };
        let place = self.push(act, ConversationEntry::Turn(turn));
        self.turns_by_id.extend(act.turn_id.clone().map(|id| (id, place)));
        (self.active_turn, self.last_turn, self.status) = (Some(place), Some(place), None);
        self.turns += 1;
    }

    /// Its open calls no longer count as running, though a result with an id still finds them.
    fn end_turn(&mut self, outcome: CallOutcome, at: Option<Millis>) {
        let active = self.active_turn.take();
        if let Some((started_at, turn)) = self.turn_mut(active) {
            turn.outcome = outcome;
            turn.duration_ms = at.map(|at| (at - started_at).max(0) as u64);
        }
        let open = std::mem::take(&mut self.open_calls);
        for place in &open {
            self.call_mut(*place).into_iter().for_each(|call| call.present = false);
        }
        // After an error, a result without an id may still come.
        if outcome == CallOutcome::Failed {
            self.open_calls = open;
        }
    }

    fn stand(&mut self, act: &Stamped<Act>, word: &str) {
        if act.is_fatal {
            if !matches!(
                self.entries.last().map(|last| &last.value),
                Some(ConversationEntry::Error(_))
            ) {
                self.push(
                    act,
                    ConversationEntry::Error(format!("the agent's status became {word}")),
                );
            }
            self.end_turn(CallOutcome::Failed, Some(act.at));
        } else if act.is_last {
            self.end_turn(CallOutcome::Ok, Some(act.at));
        }
        self.status = Some(word.into());
    }

    /// Some runtimes send a few letters at a time, and others whole paragraphs.
    fn say(&mut self, act: &Stamped<Act>, text: &str) {
        self.status = None;
        match self.entries.last_mut().map(|last| &mut last.value) {
            Some(ConversationEntry::Text(said)) => {
                let is_new_paragraph =
                    said.ends_with(['.', '!', '?', ':']) && text.starts_with(char::is_uppercase);
                said.extend(is_new_paragraph.then_some('\n'));
                said.push_str(text);
            }
            _ if text.trim().is_empty() => {}
            _ => drop(self.push(act, ConversationEntry::Text(text.into()))),
        }
    }

    fn begin_call(&mut self, act: &Arc<Stamped<Act>>, present: bool) -> usize {
        let mut call = ToolCall::default();
        call.apply(act.clone(), present);
        self.calls += 1;
        self.push(act, ConversationEntry::Call(call))
    }

    /// By its id, else the newest open call. A result that answers none is a call of its own.
    fn answer(&mut self, act: &Arc<Stamped<Act>>, present: bool) -> usize {
        let asked = match &act.call_id {
            Some(id) => self.unanswered_by_id.remove(id),
            None => self.open_calls.last().copied(),
        };
        self.open_calls.retain(|open| Some(*open) != asked);
        let unanswered = asked.and_then(|place| Some((place, self.call_mut(place)?)));
        match unanswered.filter(|(_, call)| call.reply().is_none()) {
            Some((place, call)) => {
                call.apply(act.clone(), present);
                place
            }
            None => self.begin_call(act, present),
        }
    }
}
