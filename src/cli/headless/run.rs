//! `reins run`, `rerun` and `pursue`, which start missions and objectives.

use std::path::PathBuf;

use clap::Args;

use super::{
    CommandFlags, Failure,
    check::{MissionText, choose_runner},
    client::Client,
    output,
    sent::SentCommands,
    target, wait,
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
    #[command(flatten)]
    options: CommandFlags,
}

impl StartFlags {
    fn dial(&self) -> Result<Client, Failure> {
        let detail = if self.wait { SyncDetail::Whole } else { SyncDetail::Abridged };
        Client::dial(&self.options.common, detail)
    }
}

#[derive(Args)]
pub struct Arguments {
    /// The mission's JSON file. Use - for standard input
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
    mission: Arguments,
}

pub async fn run(Arguments { file, flags }: Arguments) -> Result<(), Failure> {
    let draft = MissionText::read(&file)?;
    let mission = draft.parse()?;
    let (client, runner) = lint_for_its_runner(&draft, &mission, &flags).await?;
    start(client, runner, Action::RunMission { mission, rerun_of: None }, &flags).await
}

pub async fn pursue(arguments: PursueArguments) -> Result<(), Failure> {
    let PursueArguments { max_rounds, objective, until, mission: Arguments { file, flags } } =
        arguments;
    let draft = MissionText::read(&file)?;
    let mission = draft.parse()?;
    let check_until = |known| {
        let checked = until.iter().try_for_each(|until| draft::check_until(until, &mission, known));
        checked.map_err(|cause| Failure::Usage(output::one_line(&format!("--{cause}"))))
    };
    check_until(None)?;
    let (client, runner) = lint_for_its_runner(&draft, &mission, &flags).await?;
    check_until(client.fleet.runner(&runner).and_then(|runner| runner.record.capabilities()))?;
    let named =
        [mission.name(), mission.goal()].into_iter().flatten().find(|t| !t.trim().is_empty());
    let objective = objective.unwrap_or_else(|| output::brief(named.unwrap_or(&draft.label)));
    let action = Action::CreateObjective { objective, max_rounds, mission: Some(mission), until };
    start(client, runner, action, &flags).await
}

/// Connects, picks the runner for the mission, and lints the mission against it.
async fn lint_for_its_runner(
    draft: &MissionText,
    mission: &Mission,
    flags: &StartFlags,
) -> Result<(Client, RunnerName), Failure> {
    let client = flags.dial()?.loaded().await?;
    let runner = choose_runner(&client, mission)?;
    draft.require_no_errors(&draft.lint(Some(runner), None))?;
    let name = runner.name.clone();
    Ok((client, name))
}

pub async fn rerun(arguments: RerunArguments) -> Result<(), Failure> {
    let RerunArguments { id, file, from, flags } = arguments;
    let edited = file.as_deref().map(MissionText::read).transpose()?;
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
    let recorded =
        || Some(MissionText { label: id.clone(), text: draft::pretty(old.full_definition()?) });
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
    start(client, runner, Action::RunMission { mission, rerun_of }, &flags).await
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
    runner: RunnerName,
    action: Action,
    StartFlags { wait, options }: &StartFlags,
) -> Result<(), Failure> {
    let json = options.common.json;
    client.note_unreached();
    let mut sent = SentCommands::new(options);
    sent.send(&mut client, &runner, action, false);
    sent.await_answers(&mut client, json && !wait).await;
    let accepted = sent.accepted().next().map(|(.., accepted)| accepted.clone());
    sent.finish()?;
    let accepted = accepted.unwrap_or_default();
    let is_objective = accepted.objective_id.is_some();
    let id = accepted.objective_id.or(accepted.mission_id);
    let id = id.ok_or_else(|| Failure::Refused(format!("{runner} accepted it, but gave no id")))?;
    if !wait {
        // Print only the id, so that `id=$(reins run FILE)` works.
        return if json { Ok(()) } else { output::line(&id).map(drop) };
    }
    output::note(&format!("{id} started on {runner}; Ctrl-C ends the wait, not the work"));
    let waiter = wait::WorkWaiter { runner, id, json };
    match is_objective {
        true => waiter.for_objective(client).await,
        false => waiter.for_mission(client).await,
    }
}
