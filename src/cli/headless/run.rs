//! `run`, `rerun` and `pursue`.

use std::path::PathBuf;

use clap::Args;

use super::{
    Commanding, Failure,
    check::{Draft, choose_runner},
    client::Client,
    output,
    sent::Sent,
    target, wait,
};
use crate::{
    draft,
    fleet::{MissionRun, StepState, words},
    link::{RunnerName, SyncDetail},
    protocol::{Action, Mission},
};

#[derive(Args)]
struct Starting {
    /// Wait for the end, and exit with 0 only if it succeeded; with --json, print the result
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    options: Commanding,
}

impl Starting {
    fn dial(&self) -> Result<Client, Failure> {
        Client::dial(
            &self.options.common,
            if self.wait { SyncDetail::Whole } else { SyncDetail::Abridged },
        )
    }
}

#[derive(Args)]
pub struct Arguments {
    /// A mission as JSON; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    starting: Starting,
}

#[derive(Args)]
pub struct RerunArguments {
    /// The ended mission's id, or the start of it
    #[arg(value_parser = super::id)]
    id: String,
    /// Run this edited mission instead; `reins show ID --plan` prints the original
    #[arg(long)]
    file: Option<PathBuf>,
    /// Start at this step (its id, or its number from 1), using the earlier steps' recorded outputs
    #[arg(long, value_name = "STEP")]
    from: Option<String>,
    #[command(flatten)]
    starting: Starting,
}

#[derive(Args)]
pub struct PursueArguments {
    /// The most rounds to start; only an operator can raise it later
    #[arg(long, value_name = "N", value_parser = crate::cli::count)]
    max_rounds: u64,
    /// What it is for [default: the mission's name]
    #[arg(long, value_name = "TEXT")]
    objective: Option<String>,
    /// Succeed only once this is truthy too, such as '{{look.outputs.found}}'
    #[arg(long, value_name = "TEMPLATE")]
    until: Option<String>,
    #[command(flatten)]
    mission: Arguments,
}

pub async fn run(Arguments { file, starting }: Arguments) -> Result<(), Failure> {
    let draft = Draft::read(&file)?;
    let mission = draft.parse()?;
    let (client, runner) = lint_for_its_runner(&draft, &mission, &starting).await?;
    start(client, runner, Action::RunMission { mission, rerun_of: None }, &starting).await
}

pub async fn pursue(arguments: PursueArguments) -> Result<(), Failure> {
    let PursueArguments { max_rounds, objective, until, mission: Arguments { file, starting } } =
        arguments;
    let draft = Draft::read(&file)?;
    let mission = draft.parse()?;
    let check_until = |known| {
        let checked = until.iter().try_for_each(|until| draft::check_until(until, &mission, known));
        checked.map_err(|cause| Failure::Usage(output::one_line(&format!("--{cause}"))))
    };
    check_until(None)?;
    let (client, runner) = lint_for_its_runner(&draft, &mission, &starting).await?;
    check_until(client.fleet.runner(&runner).and_then(|runner| runner.record.capabilities()))?;
    let named =
        [mission.name(), mission.goal()].into_iter().flatten().find(|t| !t.trim().is_empty());
    let objective = objective.unwrap_or_else(|| output::brief(named.unwrap_or(&draft.label)));
    let action = Action::CreateObjective { objective, max_rounds, mission: Some(mission), until };
    start(client, runner, action, &starting).await
}

async fn lint_for_its_runner(
    draft: &Draft,
    mission: &Mission,
    starting: &Starting,
) -> Result<(Client, RunnerName), Failure> {
    let client = starting.dial()?.loaded().await?;
    let runner = choose_runner(&client, mission)?;
    draft.require_sound(&draft.lint(Some(runner), None))?;
    let name = runner.name.clone();
    Ok((client, name))
}

pub async fn rerun(arguments: RerunArguments) -> Result<(), Failure> {
    let RerunArguments { id, file, from, starting } = arguments;
    let edited = file.as_deref().map(Draft::read).transpose()?;
    let mut client = starting.dial()?.keeping_bulk().loaded().await?;
    let target = target::find(&mut client, &id).await?;
    let id = &target.id;
    let refuse = |cause: String| Failure::Refused(output::one_line(&cause));
    let (runner, old) = target.mission(&client).ok_or_else(|| {
        refuse(format!("{id} is an objective: `reins resume` continues one of those"))
    })?;
    if old.is_live() {
        return Err(refuse(format!("{id} has not ended: wait for it, or `reins cancel {id}`")));
    }
    let recorded =
        || Some(Draft { label: id.clone(), text: draft::pretty(old.full_definition()?) });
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
    draft.require_sound(&findings)?;
    if let Some(warning) = repeated_steps(old, &whole).filter(|_| from.is_none()) {
        output::note(&warning);
    }

    let (runner, rerun_of) = (runner.name.clone(), Some(id.clone()));
    start(client, runner, Action::RunMission { mission, rerun_of }, &starting).await
}

/// Names the steps that had finished before the old mission stopped short, and that run again.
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
    runner: RunnerName,
    action: Action,
    Starting { wait, options }: &Starting,
) -> Result<(), Failure> {
    let json = options.common.json;
    client.note_unreached();
    let mut sent = Sent::new(options);
    sent.send(&mut client, &runner, action, false);
    sent.await_starts(&mut client, json && !wait).await;
    let accepted = sent.accepted().next().map(|(.., accepted)| accepted.clone());
    sent.finish()?;
    let accepted = accepted.unwrap_or_default();
    let is_objective = accepted.objective_id.is_some();
    let id = accepted.objective_id.or(accepted.mission_id);
    let id = id.ok_or_else(|| Failure::Refused(format!("{runner} accepted it, but gave no id")))?;
    if !wait {
        // The id alone, so that `id=$(reins run FILE)` works.
        return if json { Ok(()) } else { output::line(&id).map(drop) };
    }
    output::note(&format!("{id} started on {runner}; Ctrl-C ends the wait, not the work"));
    let waiting = wait::Waiting { runner, id, json };
    if is_objective {
        waiting.for_objective(client).await
    } else {
        waiting.for_mission(client).await
    }
}
