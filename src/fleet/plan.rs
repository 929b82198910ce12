//! A plan from an outside planner, its emitter. It is listed and drawn like a mission.
//!
//! A plan's events reach a runner in any order and more than once, each time under a new `seq`. So
//! they are ordered by the emitter's own `version_clock`, if they have one.

use std::collections::BTreeMap;

use super::{
    MissionRun, StepView,
    index::LaneIds,
    stamped::Stamped,
    step::{Dispatch, StepEnd},
    words,
};
use crate::protocol::{
    Json, Millis, MissionOutcome, MissionStatus, PlanEvent, PlanPayload, PlanStage, StepResult,
    StepStatus,
};

/// A plan or a step normally has three events at most. This bounds those of a faulty emitter.
const MAX_ENTRIES: usize = 32;

#[derive(Clone, Debug, PartialEq)]
struct PlanEntry {
    stage: PlanStage,
    event: Stamped<PlanEvent>,
}

impl PlanEntry {
    fn order(&self) -> impl Ord + use<'_> {
        let event = &self.event;
        let by_emitter =
            event.version_clock.map(|clock| (clock, event.at, self.stage, &event.event_id));
        (by_emitter, event.seq)
    }

    fn repeats(&self, other: &Self) -> bool {
        (self.stage, &self.event.event_id, &self.event.payload)
            == (other.stage, &other.event.event_id, &other.event.payload)
    }

    fn stamp(&self) -> Stamped<()> {
        Stamped { seq: self.event.seq, at: self.event.at, value: () }
    }
}

/// The events of a plan or of one step, without repeats, in their emitter's order.
#[derive(Clone, Debug, Default, PartialEq)]
struct PlanEntries(Vec<PlanEntry>);

impl PlanEntries {
    /// Returns true if the list grew. If an event comes twice, the earlier copy is kept.
    fn add(&mut self, entry: PlanEntry) -> bool {
        let before = self.0.len();
        if self.0.iter().any(|stored| stored.repeats(&entry) && stored.order() <= entry.order()) {
            return false;
        }
        self.0.retain(|stored| !stored.repeats(&entry));
        self.0.reserve_exact(1);
        self.0.insert(self.0.partition_point(|stored| stored.order() < entry.order()), entry);
        self.0.truncate(MAX_ENTRIES);
        self.0.len() > before
    }

    fn first<'a, T>(&'a self, field: impl Fn(&'a PlanPayload) -> Option<T>) -> Option<T> {
        self.0.iter().find_map(|entry| field(&entry.event.payload))
    }

    fn ends(&self) -> impl DoubleEndedIterator<Item = &PlanEntry> {
        self.0.iter().filter(|entry| entry.stage.is_end())
    }

    fn after<'a>(&'a self, end: Option<&'a PlanEntry>) -> impl Iterator<Item = &'a PlanEntry> {
        self.0.iter().filter(move |entry| end.is_some_and(|end| entry.order() > end.order()))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    own: PlanEntries,
    steps: BTreeMap<usize, PlanEntries>,
    /// Step events without an `ordinal`.
    unplaced: PlanEntries,
    source: Option<String>,
    goal: Option<String>,
}

impl Plan {
    /// Returns the id of the planner that sent the plan, which is also the id of its lane.
    pub fn emitter(&self) -> &str {
        self.source.as_deref().unwrap_or(PlanEvent::UNNAMED_EMITTER)
    }

    pub fn goal_id(&self) -> Option<&str> {
        self.goal.as_deref()
    }

    pub(super) fn title(&self) -> Option<&str> {
        self.own.first(|payload| payload.title.as_deref())
    }

    /// Returns how many steps the plan declared when it was created.
    pub fn total_steps(&self) -> Option<usize> {
        self.own.first(|payload| payload.total_steps)
    }

    /// Adds up the tool calls of the steps that have reported a count.
    pub fn tool_calls(&self) -> u64 {
        let counts = self.steps.keys().filter_map(|ordinal| self.step(*ordinal)?.tool_calls());
        counts.fold(0, u64::saturating_add)
    }

    /// Returns the first event that ended the plan. Later ones cannot change its outcome.
    fn end(&self) -> Option<&PlanEntry> {
        self.own.ends().next()
    }

    fn step(&self, ordinal: usize) -> Option<PlanStep<'_>> {
        self.steps.get(&ordinal).map(|entries| PlanStep { plan: self, ordinal, entries })
    }

    /// Lists how the plan's events break the rules of the lifecycle. It is shown all the same.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        let seen = self.steps.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
        if let Some(total) = self.total_steps().filter(|total| seen > *total) {
            flags.push(format!("more steps than total_steps: {seen} of {total}"));
        }
        let all = [&self.own, &self.unplaced].into_iter().chain(self.steps.values());
        if let late @ 1.. = all.flat_map(|entries| entries.after(self.end())).count() {
            flags.push(format!("{} after the end of the plan", words::count(late, "event")));
        }
        if let unplaced @ 1.. = self.unplaced.0.len() {
            flags.push(format!("{} without an ordinal", words::count(unplaced, "step event")));
        }
        flags
    }
}

#[derive(Clone, Copy)]
pub struct PlanStep<'a> {
    plan: &'a Plan,
    ordinal: usize,
    entries: &'a PlanEntries,
}

impl<'a> PlanStep<'a> {
    pub fn step_id(self) -> Option<&'a str> {
        self.entries.first(|payload| payload.step_id.as_deref())
    }

    pub fn description(self) -> Option<&'a str> {
        self.entries.first(|payload| payload.description.as_deref().filter(|text| !text.is_empty()))
    }

    /// Returns the last event that ended the step, since a failed step can later succeed.
    fn end(self) -> Option<&'a PlanEntry> {
        self.entries.ends().next_back()
    }

    pub fn tool_calls(self) -> Option<u64> {
        self.end()?.event.payload.tool_calls_made
    }

    /// Returns the id of the task that the step was delegated as, if it was delegated.
    pub fn task_id(self) -> Option<&'a str> {
        self.entries.first(|payload| payload.task_id.as_deref())
    }

    pub fn delegated_at(self) -> Option<Millis> {
        let delegated = self.entries.0.iter().find(|entry| entry.stage == PlanStage::StepDelegated);
        delegated.map(|entry| entry.event.at)
    }

    pub fn routing_choice(self) -> Option<&'a Json> {
        self.entries.first(|payload| payload.routing_choice.as_ref())
    }

    /// Describes the step as `delegated to mapper` or `3 tool calls`, for example.
    pub fn summary(self) -> String {
        let routing = self.routing_choice().map(Json::value).unwrap_or_default();
        let delegated = match (routing["selected_agent"].as_str(), self.task_id()) {
            (Some(agent), _) => Some(format!("delegated to {agent}")),
            (None, task) => task.map(|task| format!("delegated as {task}")),
        };
        let noun = if delegated.is_some() { "call" } else { "tool call" };
        let calls = self.tool_calls().filter(|calls| *calls > 0 || delegated.is_none());
        let calls = calls.map(|calls| words::count(calls as usize, noun));
        Vec::from_iter(delegated.into_iter().chain(calls)).join(", ")
    }

    pub fn flags(self) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(total) = self.plan.total_steps().filter(|total| self.ordinal >= *total) {
            flags.push(format!("beyond the plan's total_steps of {total}"));
        }
        let ends = [("plan", self.plan.end()), ("step", self.entries.ends().next())];
        flags.extend(ends.into_iter().find_map(|(what, end)| {
            let late = self.entries.after(end).next()?;
            Some(format!("{} came after the end of the {what}", late.stage.name()))
        }));
        let mut ids =
            self.entries.0.iter().filter_map(|entry| entry.event.payload.step_id.as_deref());
        if let Some(other) = ids.find(|id| Some(*id) != self.step_id()) {
            flags.push(format!("step {other} has the same ordinal"));
        }
        flags
    }
}

impl<'a> StepView<'a> {
    /// Returns this as a step of a plan, or `None` if it is a mission's step or has no events.
    pub fn of_plan(&self) -> Option<PlanStep<'a>> {
        self.mission.as_plan()?.step(self.index)
    }

    pub fn is_delegated(&self) -> bool {
        self.of_plan().is_some_and(|step| step.task_id().is_some())
    }

    /// Lists how the events of a plan's step break the rules of the lifecycle.
    pub fn flags(&self) -> Vec<String> {
        self.of_plan().map(PlanStep::flags).unwrap_or_default()
    }
}

/// Keeps whichever name sorts first, so that the result does not depend on the order of arrival.
fn keep_least(stored: &mut Option<String>, named: Option<&str>) {
    let named = named.filter(|named| !named.is_empty());
    if named.is_some_and(|named| stored.as_deref().is_none_or(|stored| named < stored)) {
        *stored = named.map(String::from);
    }
}

impl MissionRun {
    /// Returns `Some` if this is a plan from an outside planner, which reins only watches.
    pub fn as_plan(&self) -> Option<&Plan> {
        self.plan.as_deref()
    }

    /// Returns true if the event was new, and so takes more memory.
    pub(super) fn apply_plan(&mut self, stage: PlanStage, event: Stamped<PlanEvent>) -> bool {
        let plan = self.plan.get_or_insert_default();
        keep_least(&mut plan.source, event.named_emitter());
        keep_least(&mut plan.goal, event.payload.goal_id.as_deref());
        let ordinal = event.payload.ordinal.filter(|_| stage.is_step_event());
        let entries = match ordinal {
            Some(ordinal) => plan.steps.entry(ordinal).or_default(),
            None if stage.is_step_event() => &mut plan.unplaced,
            None => &mut plan.own,
        };
        let is_new = entries.add(PlanEntry { stage, event });
        self.robots = LaneIds::one(plan.emitter());
        self.finished = plan.end().map(|end| end.stamp().with(outcome(end)));
        if let Some(end) = &self.finished {
            self.last_at = end.at.max(self.started_at);
        }
        if let Some(ordinal) = ordinal {
            self.sync_step(ordinal);
        }
        is_new
    }

    /// Stores a plan's step as a mission's step with one attempt, so that the same views draw both.
    fn sync_step(&mut self, ordinal: usize) -> Option<()> {
        let step = self.as_plan()?.step(ordinal)?;
        let began = step.entries.0.iter().find(|entry| !entry.stage.is_end()).map(PlanEntry::stamp);
        let ending = step.end().map(|end| {
            let started_at = began.as_ref().map_or(end.event.at, |began| began.at);
            let at = end.event.at.max(started_at);
            let has_failed = end.stage == PlanStage::StepFailed;
            let result = StepResult {
                id: step.step_id().unwrap_or_default().into(),
                capability: "".into(),
                status: if has_failed { StepStatus::Error } else { StepStatus::Ok },
                inputs: Json::default(),
                outputs: None,
                message: None,
                error: end.event.payload.error.clone().filter(|_| has_failed),
                duration_ms: at.abs_diff(started_at),
                attempts: None,
                picture: None,
            };
            Stamped { at, ..end.stamp() }.with(StepEnd { result, started_at, truncated: false })
        });
        let step = self.step_mut(ordinal);
        step.ending = ending;
        let dispatch = Dispatch { robot_id: "".into(), inputs: Json::default(), truncated: false };
        let dispatch = began?.with(dispatch);
        step.attempt_mut(1).dispatch = Some(dispatch);
        Some(())
    }
}

/// Makes an outcome from the event that ended a plan. Only its status and summary are ever read.
fn outcome(end: &PlanEntry) -> MissionOutcome {
    let has_failed = end.stage == PlanStage::Failed;
    MissionOutcome {
        status: if has_failed { MissionStatus::Error } else { MissionStatus::Ok },
        steps_run: 0,
        steps_total: 0,
        duration_ms: 0,
        summary: end.event.payload.reason.clone().unwrap_or_default(),
        robot_id: None,
        mission_id: None,
        cancellation_reason: None,
    }
}
