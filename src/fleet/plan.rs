//! A planner's plan, which is listed and drawn as a mission of its emitter.
//!
//! A plan's events reach a runner in any order and more than once, each time under a new `seq`.
//! So they are ordered by their emitter's own clock, where they carry it.

use std::collections::BTreeMap;

use super::{
    MissionRun, StepView,
    index::LaneIds,
    stamped::Stamped,
    step::{Dispatch, Ending},
    words,
};
use crate::protocol::{
    Json, Millis, MissionOutcome, MissionStatus, PlanEvent, PlanPayload, PlanStage, StepResult,
    StepStatus,
};

/// A plan or a step has three events at most, unless its emitter is at fault.
const MAX_FACTS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
struct Fact {
    stage: PlanStage,
    event: Stamped<PlanEvent>,
}

impl Fact {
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

/// Distinct events, in their emitter's order.
#[derive(Clone, Debug, Default, PartialEq)]
struct Facts(Vec<Fact>);

impl Facts {
    /// True if it took up new room. Of repeats, the earliest stays.
    fn add(&mut self, fact: Fact) -> bool {
        let before = self.0.len();
        if self.0.iter().any(|held| held.repeats(&fact) && held.order() <= fact.order()) {
            return false;
        }
        self.0.retain(|held| !held.repeats(&fact));
        self.0.reserve_exact(1);
        self.0.insert(self.0.partition_point(|held| held.order() < fact.order()), fact);
        self.0.truncate(MAX_FACTS);
        self.0.len() > before
    }

    fn first<'a, T>(&'a self, field: impl Fn(&'a PlanPayload) -> Option<T>) -> Option<T> {
        self.0.iter().find_map(|fact| field(&fact.event.payload))
    }

    fn ends(&self) -> impl DoubleEndedIterator<Item = &Fact> {
        self.0.iter().filter(|fact| fact.stage.is_an_end())
    }

    fn after<'a>(&'a self, end: Option<&'a Fact>) -> impl Iterator<Item = &'a Fact> {
        self.0.iter().filter(move |fact| end.is_some_and(|end| fact.order() > end.order()))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    own: Facts,
    steps: BTreeMap<usize, Facts>,
    /// Step events without an `ordinal`.
    unplaced: Facts,
    source: Option<String>,
    goal: Option<String>,
}

impl Plan {
    /// The name of its lane.
    pub fn emitter(&self) -> &str {
        self.source.as_deref().unwrap_or(PlanEvent::UNNAMED_EMITTER)
    }

    pub fn goal_id(&self) -> Option<&str> {
        self.goal.as_deref()
    }

    pub(super) fn title(&self) -> Option<&str> {
        self.own.first(|payload| payload.title.as_deref())
    }

    /// How many steps it was created with.
    pub fn total_steps(&self) -> Option<usize> {
        self.own.first(|payload| payload.total_steps)
    }

    /// Of the steps that have said.
    pub fn tool_calls(&self) -> u64 {
        let counts = self.steps.keys().filter_map(|ordinal| self.step(*ordinal)?.tool_calls());
        counts.fold(0, u64::saturating_add)
    }

    /// The first stands: a closed plan stays as it closed.
    fn end(&self) -> Option<&Fact> {
        self.own.ends().next()
    }

    fn step(&self, ordinal: usize) -> Option<PlanStep<'_>> {
        self.steps.get(&ordinal).map(|facts| PlanStep { plan: self, ordinal, facts })
    }

    /// How its events break the lifecycle's rules. None of these keeps it from being shown.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        let seen = self.steps.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
        if let Some(total) = self.total_steps().filter(|total| seen > *total) {
            flags.push(format!("more steps than total_steps: {seen} of {total}"));
        }
        let all = [&self.own, &self.unplaced].into_iter().chain(self.steps.values());
        if let late @ 1.. = all.flat_map(|facts| facts.after(self.end())).count() {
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
    facts: &'a Facts,
}

impl<'a> PlanStep<'a> {
    pub fn step_id(self) -> Option<&'a str> {
        self.facts.first(|payload| payload.step_id.as_deref())
    }

    pub fn description(self) -> Option<&'a str> {
        self.facts.first(|payload| payload.description.as_deref().filter(|text| !text.is_empty()))
    }

    /// The last stands: a step that was recovered ends as it ended then.
    fn end(self) -> Option<&'a Fact> {
        self.facts.ends().next_back()
    }

    pub fn tool_calls(self) -> Option<u64> {
        self.end()?.event.payload.tool_calls_made
    }

    /// Set if it was delegated, which its end also tells.
    pub fn task_id(self) -> Option<&'a str> {
        self.facts.first(|payload| payload.task_id.as_deref())
    }

    pub fn delegated_at(self) -> Option<Millis> {
        let told = self.facts.0.iter().find(|fact| fact.stage == PlanStage::StepDelegated);
        told.map(|fact| fact.event.at)
    }

    pub fn routing_choice(self) -> Option<&'a Json> {
        self.facts.first(|payload| payload.routing_choice.as_ref())
    }

    /// Such as `delegated to mapper`, or `3 tool calls`.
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
        let ends = [("plan", self.plan.end()), ("step", self.facts.ends().next())];
        flags.extend(ends.into_iter().find_map(|(what, end)| {
            let late = self.facts.after(end).next()?;
            Some(format!("{} came after the end of the {what}", late.stage.name()))
        }));
        let mut ids = self.facts.0.iter().filter_map(|fact| fact.event.payload.step_id.as_deref());
        if let Some(other) = ids.find(|id| Some(*id) != self.step_id()) {
            flags.push(format!("step {other} has the same ordinal"));
        }
        flags
    }
}

impl<'a> StepView<'a> {
    /// `None` for a mission's step, and for a plan's of which nothing has been heard.
    pub fn of_plan(&self) -> Option<PlanStep<'a>> {
        self.mission.as_plan()?.step(self.index)
    }

    pub fn is_delegated(&self) -> bool {
        self.of_plan().is_some_and(|step| step.task_id().is_some())
    }

    /// How a plan's step breaks the lifecycle's rules.
    pub fn flags(&self) -> Vec<String> {
        self.of_plan().map(PlanStep::flags).unwrap_or_default()
    }
}

/// The least of those named, so that the order of arrival does not matter.
fn agree(held: &mut Option<String>, named: Option<&str>) {
    let named = named.filter(|named| !named.is_empty());
    if named.is_some_and(|named| held.as_deref().is_none_or(|held| named < held)) {
        *held = named.map(String::from);
    }
}

impl MissionRun {
    /// `Some` if this is a planner's plan, which reins only watches.
    pub fn as_plan(&self) -> Option<&Plan> {
        self.planned.as_deref()
    }

    /// True if the event took up new room.
    pub(super) fn apply_plan(&mut self, stage: PlanStage, event: Stamped<PlanEvent>) -> bool {
        let plan = self.planned.get_or_insert_default();
        agree(&mut plan.source, event.named_emitter());
        agree(&mut plan.goal, event.payload.goal_id.as_deref());
        let ordinal = event.payload.ordinal.filter(|_| stage.is_of_a_step());
        let facts = match ordinal {
            Some(ordinal) => plan.steps.entry(ordinal).or_default(),
            None if stage.is_of_a_step() => &mut plan.unplaced,
            None => &mut plan.own,
        };
        let is_new = facts.add(Fact { stage, event });
        self.robots = LaneIds::one(plan.emitter());
        self.finished = plan.end().map(|end| end.stamp().on(outcome(end)));
        if let Some(end) = &self.finished {
            self.last_at = end.at.max(self.started_at);
        }
        if let Some(ordinal) = ordinal {
            self.restate_step(ordinal);
        }
        is_new
    }

    /// Puts what is known of a plan's step as a mission's step with one attempt.
    fn restate_step(&mut self, ordinal: usize) -> Option<()> {
        let step = self.as_plan()?.step(ordinal)?;
        let began = step.facts.0.iter().find(|fact| !fact.stage.is_an_end()).map(Fact::stamp);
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
            };
            Stamped { at, ..end.stamp() }.on(Ending { result, started_at, truncated: false })
        });
        let step = self.step_mut(ordinal);
        step.ending = ending;
        let dispatch = Dispatch { robot_id: "".into(), inputs: Json::default(), truncated: false };
        let dispatch = began?.on(dispatch);
        step.attempt_mut(1).dispatch = Some(dispatch);
        Some(())
    }
}

/// Only its status and summary are read: the rest follows from the steps.
fn outcome(end: &Fact) -> MissionOutcome {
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
