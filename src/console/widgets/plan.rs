//! The details that a plan has and a mission lacks: its goal, tool calls, delegation and flags.

use indexmap::IndexMap;

use super::{
    details::{TITLE_CELLS, in_a_row},
    times,
};
use crate::{
    console::prelude::*,
    fleet::{Plan, PlanStep},
};

/// Only this many of a goal's newest plans are counted, since a goal can run for months.
const COUNTED_PLANS: usize = 1_000;

pub type PlanFact = (&'static str, Tone, String);

/// The lines above a plan's steps, which give its goal and its flags.
pub fn heading(runner: &RunnerView, plan: &Plan) -> Vec<Phrase> {
    let goal = plan.goal_id().map(|goal| {
        quiet("  goal ")
            .then(plain(goal).clipped(36))
            .quiet(format!("{SEPARATOR}{}", count_plans(runner, goal)))
    });
    let flags = plan.flags().join("; ");
    let flags =
        (!flags.is_empty()).then(|| phrase(Tone::Warning, format!("  {} {flags}", glyph::WARNING)));
    goal.into_iter().chain(flags).collect()
}

/// Counts a goal's plans by status, such as `3 plans: 1 running, 2 ok`.
fn count_plans(runner: &RunnerView, goal: &str) -> String {
    let mut counts = IndexMap::<_, usize>::new();
    for plan in runner.record.plans_for(goal).take(COUNTED_PLANS) {
        *counts.entry(runner.status(plan).word()).or_default() += 1;
    }
    let total = counts.values().sum();
    let is_partial = total == COUNTED_PLANS || runner.known_from().is_some();
    let counts = Vec::from_iter(counts.iter().map(|(word, count)| format!("{count} {word}")));
    let newest = if is_partial { "its last " } else { "" };
    format!("{newest}{}: {}", words::count(total, "plan"), counts.join(", "))
}

pub fn step_facts(step: PlanStep) -> Vec<PlanFact> {
    let routing = step.routing_choice().map(|choice| in_a_row(&choice.value()));
    let flags = step.flags().into_iter().map(|flag| ("flag", Tone::Warning, flag));
    let facts = [
        ("task", step.task_id().map(String::from)),
        ("routing", routing),
        ("calls", step.tool_calls().map(|calls| calls.to_string())),
        ("step", step.description().filter(|text| text.len() > TITLE_CELLS).map(String::from)),
    ];
    let facts = facts.into_iter().filter_map(|(label, text)| Some((label, Tone::Normal, text?)));
    flags.chain(facts).collect()
}

pub fn plan_facts(ui: &UiState, (runner, run): MissionRef, plan: &Plan) -> Vec<PlanFact> {
    let began = times::exact(ui, runner, run.started_at);
    let calls = words::count(plan.tool_calls() as usize, "tool call");
    let cause = run.failure().map(|failure| ("cause", Tone::Alert, failure));
    let facts = [
        ("started", Tone::Quiet, format!("{began} by {}", plan.emitter())),
        ("plan", Tone::Quiet, format!("{}{SEPARATOR}{calls} in all", run.id)),
    ];
    let flags = plan.flags().into_iter().map(|flag| ("flag", Tone::Warning, flag));
    cause.into_iter().chain(facts).chain(flags).collect()
}
