//! `reins show`: prints the details of one mission, plan, objective, robot or request for approval.

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    CommonFlags, Failure, approvals,
    client::Client,
    describe,
    output::{self, brief},
    target,
};
use crate::{
    clock::Now,
    draft,
    fleet::{
        MissionRun, ObjectiveView, PlanStep, RobotView, RoundView, RunnerView, StepView, Work,
        words,
    },
    link::SyncDetail,
    planner,
    protocol::Json,
};

const MAX_LISTED_ROUNDS: usize = 1_000;

#[derive(Args)]
pub struct Arguments {
    /// The id of a mission, a plan, an objective or a request for approval, or the first characters of it, or the full id of a robot
    #[arg(value_parser = super::id)]
    id: String,
    /// Print only the mission's JSON, so that you can edit it for `rerun --file`
    #[arg(long)]
    plan: bool,
    #[command(flatten)]
    common: CommonFlags,
}

/// Serializes as one JSON object: the summary's fields, followed by those of `details`.
#[derive(Serialize)]
struct Detailed<Summary> {
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    details: Value,
}

pub async fn run(Arguments { id, plan, common }: Arguments) -> Result<(), Failure> {
    let mut client =
        Client::dial(&common, SyncDetail::Abridged)?.with_large_values().loaded().await?;
    client.load_telemetry(std::slice::from_ref(&id)).await;
    if let Some(robot) = client.fleet.robot(&id, Now::read()).filter(|_| !plan) {
        client.note_unreached();
        return match common.json {
            true => output::json(&describe::robot_summary(&robot)).map(drop),
            false => print(robot_lines(&robot)),
        };
    }
    if id.starts_with("ap_") && !plan {
        return approvals::show(&mut client, &id, common.json).await;
    }
    let target = target::find(&mut client, &id).await?;
    client.note_unreached();
    if target.mission(&client).is_some_and(|(_, mission)| !mission.unloaded().is_empty()) {
        output::note("some large inputs or outputs could not be loaded");
    }
    let now = Now::read();
    match (target.mission(&client), client.fleet.objective(&target.id, now)) {
        (found, _) if plan => {
            let plan = found.and_then(|(_, mission)| mission.full_definition());
            let plan =
                plan.ok_or_else(|| Failure::Refused(format!("{} has no plan", target.id)))?;
            print(draft::pretty(plan).lines().map(String::from).collect())
        }
        (Some((runner, mission)), _) if common.json => {
            let step_json = if mission.as_plan().is_some() { plan_step_json } else { step_json };
            let steps: Vec<_> = runner.as_shown(mission).steps().map(step_json).collect();
            let details = json!({"steps": steps, "mission": mission.definition(), "result": mission.result()});
            let summary = describe::mission_summary(runner, mission);
            output::json(&Detailed { summary, details }).map(drop)
        }
        (Some((runner, mission)), _) => {
            print(mission_lines(runner, &runner.as_shown(mission), now))
        }
        (None, Some(view)) if common.json => {
            let rounds: Vec<_> =
                view.rounds(MAX_LISTED_ROUNDS).iter().rev().map(round_json).collect();
            let summary = describe::objective_summary(&view);
            output::json(&Detailed { summary, details: json!({"rounds": rounds}) }).map(drop)
        }
        (None, Some(view)) => print(objective_lines(&view)),
        (None, None) => Ok(()),
    }
}

fn print(lines: Vec<String>) -> Result<(), Failure> {
    lines.iter().try_for_each(|line| output::line(line).map(drop))
}

fn field(name: &str, value: Option<impl AsRef<str>>) -> Option<String> {
    Some(format!("  {name:<10}{}", brief(value?.as_ref())))
}

fn mission_lines(runner: &RunnerView, mission: &MissionRun, now: Now) -> Vec<String> {
    let start = mission.start();
    let started = output::local_time(runner.wall_time(mission.started_at, now), "%F %T");
    let round = start.and_then(|start| Some((start.round?, start.objective_id.as_ref()?)));
    let heading = [
        Some(format!("{}  {}", mission.id, brief(mission.title()))),
        field("state", Some(runner.status_words(mission, now))),
        field("error", mission.failure()),
        field("goal", mission.definition().and_then(|plan| plan.goal())),
        field("started", Some(format!("{started} on {}", runner.name))),
        field("by", start.and_then(|start| start.by.as_ref())),
        field("round", round.map(|(round, objective)| format!("{round} of {objective}"))),
        field("rerun of", start.and_then(|start| start.rerun_of.as_ref())),
    ];
    let heading = heading.into_iter().chain(plan_lines(runner, mission).into_iter().flatten());
    let general = mission.notices().filter(|notice| notice.step_index.is_none());
    let notices = general.map(|notice| field("notice", Some(&notice.message)));
    let step_lines = if mission.as_plan().is_some() { plan_step_lines } else { step_lines };
    let steps = mission.steps().flat_map(|step| step_lines(step, runner.known_until(now)));
    heading.chain(notices).flatten().chain(steps).collect()
}

fn plan_lines(runner: &RunnerView, run: &MissionRun) -> Option<Vec<Option<String>>> {
    let plan = run.as_plan()?;
    let others = plan.goal_id().into_iter().flat_map(|goal| runner.record.plans_for(goal));
    let others = Vec::from_iter(others.map(|other| &*other.id).filter(|id| **id != *run.id));
    let facts = [
        field("emitter", Some(plan.emitter())),
        field("goal", plan.goal_id()),
        field("same goal", Some(others.join(", ")).filter(|ids| !ids.is_empty())),
        field("calls", Some(plan.tool_calls().to_string())),
    ];
    let flags = plan.flags().into_iter().map(|flag| field("flag", Some(flag)));
    Some(facts.into_iter().chain(flags).collect())
}

fn plan_step_lines(step: StepView, until: i64) -> Vec<String> {
    let took = step.duration_ms(until).map(words::duration).unwrap_or_default();
    let (state, detail) = (step.state().word(), step.of_plan());
    let title = format!("{}. {}  {state} {took}", step.index + 1, brief(&step.name()));
    let lines = [
        Some(String::new()),
        Some(title.trim_end().into()),
        field("calls", detail.and_then(PlanStep::tool_calls).map(|calls| calls.to_string())),
        field("task", detail.and_then(PlanStep::task_id)),
        field("routing", detail.and_then(PlanStep::routing_choice).map(Json::text)),
        field("error", step.error()),
    ];
    let flags = step.flags().into_iter().map(|flag| field("flag", Some(flag)));
    lines.into_iter().chain(flags).flatten().collect()
}

fn plan_step_json(step: StepView) -> Value {
    let (detail, attempts) = (step.of_plan(), step.attempts());
    json!({
        "id": detail.and_then(PlanStep::step_id),
        "description": detail.and_then(PlanStep::description),
        "status": step.state().word(),
        "started_at": attempts.first().map(|attempt| attempt.started_at),
        "ended_at": attempts.first().and_then(|attempt| attempt.ended_at),
        "tool_calls": detail.and_then(PlanStep::tool_calls),
        "task_id": detail.and_then(PlanStep::task_id),
        "routing_choice": detail.and_then(PlanStep::routing_choice),
        "error": step.error(),
        "flags": step.flags(),
    })
}

fn step_lines(step: StepView, until: i64) -> Vec<String> {
    let took = step.duration_ms(until).map(words::duration).unwrap_or_default();
    let (state, robot) = (step.state().word(), step.robot());
    let on = if robot.is_empty() { String::new() } else { format!(" on {robot}") };
    let named = [&*step.name(), step.capability()].join(": ");
    let named = named.trim_end_matches(": ");
    let title = format!("{}. {named}{on}  {state} {took}", step.index + 1);
    let written = step.definition().and_then(|plan| plan.inputs.as_ref());
    let has_templates = |json: &&Json| !draft::template::references(&json.value()).is_empty();
    let templated = written.filter(has_templates).filter(|_| step.inputs().is_some());
    let mut lines = vec![
        Some(String::new()),
        Some(title.trim_end().into()),
        field("written", templated.map(Json::text)),
        field("inputs", step.inputs().or(written).map(Json::text)),
    ];
    let attempts = step.attempts();
    lines.extend(attempts.iter().map(|it| field(&format!("try {}", it.number), it.error)));
    lines.push(field("outputs", step.outputs().map(Json::text)));
    let said = step.result().filter(|_| step.outputs().is_none() && step.error().is_none());
    let said = said.filter(|_| !attempts.is_empty()).and_then(|result| result.message.as_ref());
    lines.push(field("said", said));
    lines.extend(step.notices().map(|notice| field("notice", Some(&notice.message))));
    lines.push(field("notice", step.is_truncated().then_some("its record was truncated")));
    lines.into_iter().flatten().collect()
}

fn step_json(step: StepView) -> Value {
    let attempts = step.attempts().into_iter().map(|attempt| {
        json!({
            "attempt": attempt.number,
            "status": attempt.state.word(),
            "started_at": attempt.started_at,
            "ended_at": attempt.ended_at,
            "error": attempt.error,
        })
    });
    json!({
        "id": step.name(),
        "capability": step.capability(),
        "robot_id": step.robot(),
        "status": step.state().word(),
        "inputs": step.inputs(),
        "outputs": step.outputs(),
        "error": step.error(),
        "truncated": step.is_truncated(),
        "attempts": attempts.collect::<Value>(),
    })
}

/// The id of the mission or the name of the tool that the round ran, and its status.
fn round_work<'a>(round: &RoundView<'a>) -> (&'a str, String) {
    match round.work {
        Work::Mission(mission) => (&mission.id, round.runner.status(mission).word().into()),
        Work::Call(call) => {
            (&call.tool, format!("{:?}", round.runner.outcome(call)).to_lowercase())
        }
    }
}

fn round_json(round: &RoundView) -> Value {
    let (work, status) = round_work(round);
    let key = if round.work.mission().is_some() { "mission_id" } else { "tool" };
    json!({"round": round.number, key: work, "status": status, "error": round.work.failure()})
}

fn objective_lines(view: &ObjectiveView) -> Vec<String> {
    let objective = view.record();
    let runners: Vec<_> = view.runners().map(|runner| &*runner.name).collect();
    let heading = [
        Some(format!("{}  {}", objective.id, brief(&objective.objective))),
        field("state", Some(describe::objective_state(view))),
        field("because", objective.blocked_reason.as_ref().map(|block| &block.message)),
        field("runner", Some(runners.join(", "))),
        field("spent in", view.budget_lasts_ms().map(|ms| format!("about {}", words::age(ms)))),
    ];
    let rounds = view.rounds(MAX_LISTED_ROUNDS);
    let rounds = rounds.iter().rev().map(|round| {
        let (work, status) = round_work(round);
        let failure =
            round.work.failure().map(|failure| format!(": {failure}")).unwrap_or_default();
        field(&format!("round {}", round.number), Some(format!("{work}  {status}{failure}")))
    });
    heading.into_iter().chain(rounds).flatten().collect()
}

fn robot_lines(robot: &RobotView) -> Vec<String> {
    let runners: Vec<_> = robot.runners().map(|runner| &*runner.name).collect();
    let last = robot.last_mission().map(|(runner, mission)| {
        let status = runner.status_words(mission, Now::read());
        format!("{}  {}  {status}", mission.id, mission.title())
    });
    let readings = robot.readings();
    let linked = robot.records().map(|(_, record)| record).find(|it| it.own_link.is_some());
    let link_stop = robot.link_stop().and_then(|stop| stop.detail.as_ref());
    let last_stop = link_stop.or(robot.last_stop().and_then(|(_, stop)| stop.detail.as_ref()));
    let lines = [
        Some(robot.id.into()),
        field("name", robot.record().and_then(|record| record.name.as_ref())),
        field("now", Some(planner::robot_state(robot))),
        field("speed", readings.as_ref().and_then(|it| it.speed())),
        field("position", readings.as_ref().and_then(|it| it.pose())),
        field("battery", readings.as_ref().and_then(|it| it.battery())),
        field("runner", Some(runners.join(", "))),
        field("own link", linked.and_then(|record| record.own_link.as_ref())),
        field("actions", linked.map(|it| it.actions.join(", ")).filter(|it| !it.is_empty())),
        robot.caveat().map(|caveat| format!("  {:<10}{caveat}", "note")),
        field("mission", last),
        field("last stop", last_stop),
    ];
    lines.into_iter().flatten().collect()
}
