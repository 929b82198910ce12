//! `reins run`, `rerun` and `pursue`, which start missions and objectives.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use itertools::Itertools;

use super::{
    CommandFlags, Failure,
    check::{MissionText, choose_runner},
    client::Client,
    output,
    sent::SentCommands,
    target,
    wait::WorkWaiter,
};
use crate::{
    draft,
    fleet::{MissionRun, StepState, words},
    link::{RunnerName, SyncDetail},
    protocol::{Action, Mission},
};

#[derive(Args)]
struct StartFlags {
    /// Wait for the work to end, and exit with 0 only if it succeeded. With --json, print the result
    #[arg(long)]
    wait: bool,
    /// Wait as --wait does, but cancel the work and exit with 1 if it has not ended after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = crate::cli::count)]
    timeout: Option<u64>,
    #[command(flatten)]
    options: CommandFlags,
}

impl StartFlags {
    fn waits(&self) -> bool {
        self.wait || self.timeout.is_some()
    }

    fn dial(&self) -> Result<Client, Failure> {
        let detail = if self.waits() { SyncDetail::Whole } else { SyncDetail::Abridged };
        Client::dial(&self.options.common, detail)
    }
}

#[derive(Args)]
pub struct Arguments {
    /// Run the mission on this robot, in place of its own robot_id. Give the flag once for each robot
    #[arg(long = "robot", value_name = "ROBOT", value_parser = super::id)]
    robots: Vec<String>,
    #[command(flatten)]
    mission: MissionArguments,
}

#[derive(Args)]
struct MissionArguments {
    /// The mission's JSON or YAML file. Use - for standard input
    file: PathBuf,
    #[command(flatten)]
    flags: StartFlags,
}

#[derive(Args)]
pub struct RerunArguments {
    /// The id of the finished mission, or the first characters of it
    #[arg(value_parser = super::id)]
    id: String,
    /// Run this edited mission instead. `reins show ID --plan` prints the original for you to edit
    #[arg(long)]
    file: Option<PathBuf>,
    /// Start at this step, given by id or by number from 1, and reuse the recorded outputs of the earlier steps
    #[arg(long, value_name = "STEP")]
    from: Option<String>,
    #[command(flatten)]
    flags: StartFlags,
}

#[derive(Args)]
pub struct PursueArguments {
    /// Set the budget, which is the most rounds that may start. Only an operator can raise it later
    #[arg(long, value_name = "N", value_parser = crate::cli::count)]
    max_rounds: u64,
    /// Describe the objective [default: the mission's name]
    #[arg(long, value_name = "TEXT")]
    objective: Option<String>,
    /// Count a round as a success only if this template, such as '{{look.outputs.found}}', is also true
    #[arg(long, value_name = "TEMPLATE")]
    until: Option<String>,
    #[command(flatten)]
    mission: MissionArguments,
}

/// Every robot's mission is checked before the first is started.
pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { robots, mission: MissionArguments { file, flags } } = arguments;
    let draft = MissionText::read(&file, &flags.options.common)?;
    let written = draft.parse()?;
    let client = flags.dial()?.loaded().await?;
    let start_of = |draft: &MissionText, mission: Mission| {
        let runner = lint_for_its_runner(&client, draft, &mission)?;
        Ok::<_, Failure>((runner, Action::RunMission { mission, rerun_of: None }))
    };
    let on_robot = |robot: &String| {
        let mission = draft::on_robot(&written, Some(robot));
        // Lines and columns are those of the rewritten mission, so the label is not the file's alone.
        let (label, text) = (format!("{} on {robot}", draft.label), draft::pretty(&mission));
        start_of(&MissionText { label, text, ..draft }, mission)
    };
    let starts = match robots.is_empty() {
        true => vec![start_of(&draft, written.clone())?],
        false => robots.iter().unique().map(on_robot).try_collect()?,
    };
    start(client, starts, &flags).await
}

pub async fn pursue(arguments: PursueArguments) -> Result<(), Failure> {
    let PursueArguments { max_rounds, objective, until, mission: MissionArguments { file, flags } } =
        arguments;
    let draft = MissionText::read(&file, &flags.options.common)?;
    let mission = draft.parse()?;
    let check_until = |known| {
        let checked = until.iter().try_for_each(|until| draft::check_until(until, &mission, known));
        checked.map_err(|cause| Failure::Usage(output::one_line(&format!("--{cause}"))))
    };
    check_until(None)?;
    let client = flags.dial()?.loaded().await?;
    let runner = lint_for_its_runner(&client, &draft, &mission)?;
    check_until(client.fleet.runner(&runner).and_then(|runner| runner.record.capabilities()))?;
    let named =
        [mission.name(), mission.goal()].into_iter().flatten().find(|t| !t.trim().is_empty());
    let objective = objective.unwrap_or_else(|| output::brief(named.unwrap_or(&draft.label)));
    let action = Action::CreateObjective { objective, max_rounds, mission: Some(mission), until };
    start(client, vec![(runner, action)], &flags).await
}

fn lint_for_its_runner(
    client: &Client,
    draft: &MissionText,
    mission: &Mission,
) -> Result<RunnerName, Failure> {
    let runner = choose_runner(client, mission)?;
    draft.require_no_errors(&draft.lint(Some(runner), None))?;
    Ok(runner.name.clone())
}

pub async fn rerun(arguments: RerunArguments) -> Result<(), Failure> {
    let RerunArguments { id, file, from, flags } = arguments;
    let edited =
        file.as_deref().map(|file| MissionText::read(file, &flags.options.common)).transpose()?;
    let mut client = flags.dial()?.with_large_values().loaded().await?;
    let target = target::find(&mut client, &id).await?;
    let id = &target.id;
    let refuse = |cause: String| Failure::Refused(output::one_line(&cause));
    let (runner, old) = target.mission(&client).ok_or_else(|| {
        refuse(format!("{id} is an objective: `reins resume` continues one of those"))
    })?;
    if old.is_live() {
        return Err(refuse(format!("{id} has not ended: wait for it, or `reins cancel {id}`")));
    }
    let recorded = || {
        Some(MissionText {
            label: id.clone(),
            text: draft::pretty(old.full_definition()?),
            json: flags.options.common.json,
        })
    };
    let draft = edited.or_else(recorded);
    let draft = draft.ok_or_else(|| refuse(format!("{id} has no recorded plan; give --file")))?;
    let whole = draft.parse()?;
    let first = from.as_ref().map_or(Ok(0), |step| draft::find_step(&whole, step));
    let first = first.map_err(|error| Failure::Usage(output::one_line(&error.to_string())))?;

    let recording = old.recorded_outputs();
    let mission = draft::from_step(&whole, first, &recording);
    let mission = mission.map_err(|error| refuse(error.to_string()))?;
    let mut findings = draft.lint(Some(runner), Some(&recording.for_lint()));
    findings.retain(|finding| finding.step_index.is_none_or(|index| index >= first));
    draft.require_no_errors(&findings)?;
    if let Some(warning) = repeated_steps(old, &whole).filter(|_| from.is_none()) {
        output::note(&warning);
    }

    let (runner, rerun_of) = (runner.name.clone(), Some(id.clone()));
    start(client, vec![(runner, Action::RunMission { mission, rerun_of })], &flags).await
}

/// If the old mission stopped partway, returns a warning that names the finished steps that the
/// rerun will do again.
fn repeated_steps(old: &MissionRun, rerun: &Mission) -> Option<String> {
    let stopped_at =
        old.steps().find(|step| !matches!(step.state(), StepState::Ok | StepState::Skipped))?;
    let finished = old.steps().take(stopped_at.index).filter(|step| step.state() == StepState::Ok);
    let is_kept = |name: &str| rerun.steps().iter().any(|step| step.id == name);
    let repeated = Vec::from_iter(finished.map(|step| step.name()).filter(|name| is_kept(name)));
    let next = Some(stopped_at.name()).filter(|name| is_kept(name)).unwrap_or("STEP".into());
    (!repeated.is_empty()).then(|| {
        let names = words::list(repeated.iter(), 10);
        format!(
            "these steps had finished, and will run again: {names}; `--from {next}` leaves them out"
        )
    })
}

async fn start(
    mut client: Client,
    starts: Vec<(RunnerName, Action)>,
    flags: &StartFlags,
) -> Result<(), Failure> {
    let json = flags.options.common.json;
    client.note_unreached();
    let mut sent = SentCommands::new(&flags.options);
    starts.into_iter().for_each(|(runner, action)| sent.send(&mut client, &runner, action, false));
    sent.await_answers(&mut client, json && !flags.waits()).await;
    let mut waiters = Vec::new();
    for (runner, .., accepted) in sent.accepted() {
        let is_objective = accepted.objective_id.is_some();
        let id = accepted.objective_id.clone().or(accepted.mission_id.clone());
        let id =
            id.ok_or_else(|| Failure::Refused(format!("{runner} accepted it, but gave no id")))?;
        if flags.waits() {
            output::note(&format!("{id} started on {runner}; Ctrl-C ends the wait, not the work"));
            waiters.push(WorkWaiter { runner: runner.clone(), id, is_objective, json });
        } else if !json {
            // Print only the id, so that `id=$(reins run FILE)` works.
            output::line(&id)?;
        }
    }
    let refused = sent.finish();
    let waited = wait_for_all(&mut client, &waiters, flags).await;
    Failure::join([refused, waited])
}

/// At the time limit, cancels whatever has not ended, and then waits a little longer for its end.
async fn wait_for_all(
    client: &mut Client,
    waiters: &[WorkWaiter],
    flags: &StartFlags,
) -> Result<(), Failure> {
    const CANCEL_SECONDS: u64 = 10;
    let mut outcomes = Vec::new();
    let seconds = flags.timeout.unwrap_or(u64::MAX);
    if !wait_up_to(client, waiters, seconds, &mut outcomes).await {
        let reason = flags.options.reason.clone().or(Some(format!("--timeout {seconds} ran out")));
        let options = CommandFlags { reason, common: flags.options.common.clone() };
        let mut sent = SentCommands::new(&options);
        let unfinished = Vec::from_iter(waiters.iter().filter(|waiter| !waiter.has_ended(client)));
        unfinished.iter().for_each(|it| sent.send(client, &it.runner, it.cancel(), false));
        sent.await_answers(client, false).await;
        let ids = words::list(unfinished.iter().map(|waiter| &waiter.id), 10);
        let late = match wait_up_to(client, waiters, CANCEL_SECONDS, &mut outcomes).await {
            true => format!("{ids} had not ended after {seconds} s, and was cancelled"),
            false => format!(
                "{ids} had not ended after {seconds} s, nor since its cancel: it MAY BE MOVING"
            ),
        };
        outcomes.extend([sent.finish(), Err(Failure::Refused(late))]);
    }
    Failure::join(outcomes)
}

/// Adds the outcome of each waiter that has none yet. Returns false if the time ran out first.
async fn wait_up_to(
    client: &mut Client,
    waiters: &[WorkWaiter],
    seconds: u64,
    outcomes: &mut Vec<Result<(), Failure>>,
) -> bool {
    let waiting = async {
        while let Some(waiter) = waiters.get(outcomes.len()) {
            outcomes.push(waiter.wait(client).await);
        }
    };
    tokio::time::timeout(Duration::from_secs(seconds), waiting).await.is_ok()
}
