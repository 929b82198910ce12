//! `reins ls`: lists runners, robots, requests for approval, objectives and missions.

use std::cmp::Reverse;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    CommonFlags, Failure, approvals,
    client::Client,
    describe::{self, MissionSummary, ObjectiveSummary},
    output,
};
use crate::{
    cli::since::Since,
    clock::Now,
    fleet::{MissionRun, ObjectiveView, RobotView, RunnerView, words},
    link::{LinkRequest, SyncDetail},
    planner,
    protocol::{Halt, Millis, rpc::HistoryQuery},
    report::{Report, Tally},
};

/// The most pages of history to load, so that a history with few missions is not read to its end.
const MAX_PAGES: usize = 200;
const USUAL_LIMIT: usize = 10;
/// `--since` stops loading once it has this many missions and steps, and says so.
const MAX_MISSIONS: usize = 500_000;

#[derive(Args)]
pub struct Arguments {
    /// List this many finished missions, as well as all unfinished ones [default: 10, or all with --since]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// List only the finished missions that ended since this long ago, such as 90m, or since this time, such as 06:00
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    since: Option<Since>,
    #[command(flatten)]
    common: CommonFlags,
}

#[derive(Serialize)]
struct JsonOutput<'a> {
    runners: Vec<Value>,
    robots: Vec<Value>,
    approvals: Vec<Value>,
    objectives: Vec<ObjectiveSummary<'a>>,
    missions: Vec<MissionSummary<'a>>,
}

pub async fn run(Arguments { limit, since, common }: Arguments) -> Result<(), Failure> {
    let from = since.map(|since| since.before(Now::read().wall_ms));
    let limit = limit.unwrap_or(if from.is_some() { usize::MAX } else { USUAL_LIMIT });
    let mut client = Client::dial(&common, SyncDetail::Abridged)?;
    if from.is_some() {
        client = client.with_large_values().with_tally(Tally::keeping(MAX_MISSIONS));
    }
    client.add_dead_runners().await;
    client.fleet.exit_warnings(Now::read()).for_each(|warning| output::note(&warning));
    let mut client = client.loaded().await?;
    match from {
        Some(from) => load_since(&mut client, from).await,
        None => load_ended(&mut client, limit).await,
    }
    if common.json {
        let robot_ids = Vec::from_iter(client.fleet.robot_ids().into_iter().map(String::from));
        client.load_telemetry(&robot_ids).await;
        load_errors(&mut client).await;
    }
    let (fleet, now) = (&client.fleet, Now::read());
    let robots = fleet.robot_ids().into_iter().filter(|id| !id.is_empty());
    let robots: Vec<_> = robots.filter_map(|id| fleet.robot(id, now)).collect();
    let objectives = fleet.objective_ids().into_iter().filter_map(|id| fleet.objective(id, now));
    let mut objectives: Vec<_> = objectives.collect();
    objectives.sort_by_key(|view| (!view.is_open(), Reverse(view.record().updated_at)));
    objectives.truncate(objectives.partition_point(ObjectiveView::is_open).saturating_add(limit));
    let missions = client.synced().flat_map(|r| r.record.missions().map(move |m| (r, m)));
    let mut missions: Vec<_> = missions.collect();
    missions.retain(|(r, m)| m.ended_at().is_none_or(|at| Some(r.wall_time(at, now)) >= from));
    missions.sort_by_key(|(r, m)| (!m.is_live(), Reverse(r.wall_time(m.started_at, now))));
    missions.truncate(missions.partition_point(|(_, m)| m.is_live()).saturating_add(limit));
    let waiting = fleet.waiting_approvals(now);

    if common.json {
        let runner = |runner: &RunnerView| {
            let state = describe::runner_state(runner, now);
            let (name, kind, disk_fault) = (&runner.name, runner.kind(), runner.disk_fault());
            json!({"name": name, "kind": kind, "state": state, "disk_fault": disk_fault,
                "site_fault": runner.site_fault(),
                "caveat": runner.caveat(), "fleet_halt": runner.fleet_halt(),
                "asking": runner.is_asking(), "policy": runner.policy_state().filter(|it| it.file.is_some())})
        };
        output::json(&JsonOutput {
            runners: fleet.runners().map(runner).collect(),
            robots: robots.iter().map(describe::robot_summary).collect(),
            approvals: waiting.iter().map(|(r, it)| approvals::summary(r, it, now)).collect(),
            objectives: objectives.iter().map(describe::objective_summary).collect(),
            missions: missions.iter().map(|(r, m)| describe::mission_summary(r, m)).collect(),
        })?;
    } else {
        let is_listed =
            |runner: &&RunnerView| runner.cursor.is_some() || !runner.left_in_motion().is_empty();
        let runners = fleet.runners().filter(is_listed).map(|runner| {
            let state = describe::runner_state(runner, now);
            let mut state = vec![state.replace("not_supervised", "NOT SUPERVISED")];
            let halted_by = runner.fleet_halt().map(Halt::signature);
            state.extend(halted_by.map(|by| format!("all robots, new ones too, halted by {by}")));
            state.extend(runner.limit_words().into_iter().map(String::from));
            state.extend(runner.policy_state().and_then(|policy| policy.fault.clone()));
            state.extend(runner.site_fault().map(String::from));
            state.extend(runner.disk_fault().map(String::from).into_iter().chain(runner.caveat()));
            [runner.name.to_string(), runner.kind().into(), state.join("; ")]
        });
        output::table(["RUNNER", "KIND", "STATE"], runners.collect())?;
        let mut rows = Vec::from_iter(robots.iter().map(robot_row));
        rows.sort_by(|[one, ..], [other, ..]| alphanumeric_sort::compare_str(one, other));
        section(["ROBOT", "RUNNER", "NOW"], rows)?;
        let rows = waiting.iter().map(|(runner, it)| {
            let left = words::age(runner.ms_left(it, now));
            [it.approval_id.clone(), it.robot_id.clone(), left, it.summary.clone()]
        });
        section(["APPROVAL", "ROBOT", "LEFT", "ASKS TO"], rows.collect())?;
        section(["OBJECTIVE", "FOR", "STATE"], objectives.iter().map(objective_row).collect())?;
        let rows = missions.iter().filter(|(_, mission)| mission.as_plan().is_none());
        let rows = rows.map(|(runner, mission)| mission_row(runner, mission, now));
        section(["MISSION", "NAME", "ROBOTS", "STEP", "AGE", "STATE"], rows.collect())?;
        let plans = missions.iter().filter_map(|(runner, run)| plan_row(runner, run, now));
        let mut plans: Vec<_> = plans.collect();
        plans.sort_by(|[_, _, a, ..], [_, _, b, ..]| a.cmp(b));
        let header = ["PLAN", "NAME", "GOAL", "EMITTER", "STEP", "CALLS", "AGE", "STATE"];
        section(header, plans)?;
    }
    client.require_all()
}

async fn load_since(client: &mut Client, from: Millis) {
    client.load_back_to(from).await;
    for gap in Report::of(&client.tally, from..from).gaps.iter().filter(|gap| !gap.is_first_event) {
        output::note(&gap.words(&output::local_time(gap.complete_from, "%F %T")));
    }
}

async fn load_ended(client: &mut Client, wanted: usize) {
    for _ in 0..MAX_PAGES {
        // A runner's state includes each robot's last mission, however old. Those may not be the
        // newest missions, so one extra is loaded for each robot.
        let lacking = client.synced().filter(|runner| {
            let ended = runner.record.missions().filter(|mission| !mission.is_live()).count();
            let needed = wanted.saturating_add(runner.record.robots().count());
            let can_answer = runner.outage.is_none() && !client.is_querying(&runner.name);
            wanted > 0 && ended <= needed && runner.has_more_past() && can_answer
        });
        let lacking: Vec<_> = lacking.map(|runner| runner.name.clone()).collect();
        if lacking.is_empty() {
            return;
        }
        lacking.iter().for_each(|name| client.request(name, LinkRequest::LoadPast { pages: 1 }));
        client.await_queries().await;
    }
}

/// Loads the full results of failed steps, since runners shorten a long error with its result.
async fn load_errors(client: &mut Client) {
    let lacking = client.synced().map(|runner| {
        let failed = runner.record.missions().filter_map(MissionRun::failed_step);
        (runner.name.clone(), Vec::from_iter(failed.flat_map(|step| step.unloaded())))
    });
    for (name, seqs) in Vec::from_iter(lacking.filter(|(_, seqs)| !seqs.is_empty())) {
        client.request(&name, LinkRequest::Find(HistoryQuery { seqs, ..HistoryQuery::default() }));
    }
    client.await_queries().await;
}

/// Prints a table after a blank line, or nothing if it has no rows.
fn section<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> Result<(), Failure> {
    if !rows.is_empty() {
        output::line("")?;
    }
    output::table(header, rows)
}

fn robot_row(robot: &RobotView) -> [String; 3] {
    let runners: Vec<_> = robot.runners().map(|runner| &*runner.name).collect();
    [robot.id.into(), runners.join(","), planner::robot_state(robot)]
}

fn objective_row(view: &ObjectiveView) -> [String; 3] {
    [view.record().id.clone(), view.record().objective.clone(), describe::objective_state(view)]
}

fn plan_row(runner: &RunnerView, run: &MissionRun, now: Now) -> Option<[String; 8]> {
    let plan = run.as_plan()?;
    let [id, name, emitter, step, age, state] = mission_row(runner, run, now);
    let state = [vec![state], plan.flags()].concat().join("; ");
    let goal = plan.goal_id().unwrap_or("-").into();
    Some([id, name, goal, emitter, step, plan.tool_calls().to_string(), age, state])
}

fn mission_row(runner: &RunnerView, mission: &MissionRun, now: Now) -> [String; 6] {
    let failure = mission.failure().map(|failure| format!(": {failure}")).unwrap_or_default();
    [
        mission.id.to_string(),
        mission.title().into(),
        mission.robots().collect::<Vec<_>>().join(","),
        format!("{}/{}", describe::step_reached(mission), mission.step_count()),
        words::age((runner.clock(now) - mission.started_at).max(0) as u64),
        runner.status_words(mission, now) + &failure,
    ]
}
