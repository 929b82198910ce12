//! `reins approve`, `deny`, `ask`, `step` and `steer`, which keep a human in an agent's loop.

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::{
    CommandFlags, Failure,
    client::Client,
    halt::no_such_robot,
    output,
    sent::SentCommands,
    target::{self, NamedTarget},
};
use crate::{
    clock::Now,
    draft::hint,
    fleet::{RunnerView, words},
    link::{RunnerName, SyncDetail},
    planner,
    protocol::{Action, Approval, ApprovalState, Json, Method, json},
};

#[derive(Args)]
pub struct Arguments {
    /// The request's id, as `reins ls` lists it, or the first characters of it
    #[arg(value_parser = super::id)]
    id: String,
    #[command(flatten)]
    options: CommandFlags,
}

#[derive(Args)]
pub struct ApproveArguments {
    /// Also allow the mission's later steps. The policy's limits still apply to them
    #[arg(long)]
    mission: bool,
    /// Change one input first, as in --set x=3 or --set message.linear.x=0.2. A value that is not JSON is text
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, Value)>,
    /// Replace all the inputs with this JSON object
    #[arg(long, value_name = "JSON", value_parser = object)]
    inputs: Option<Value>,
    #[command(flatten)]
    request: Arguments,
}

#[derive(Args)]
pub struct AskArguments {
    /// With `on`, every acting dispatch of the runner's agent waits for approval, even after a restart
    switch: Switch,
    #[command(flatten)]
    options: CommandFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Args)]
pub struct StepArguments {
    /// The id of a paused mission, or the first characters of it
    #[arg(value_parser = super::id)]
    id: String,
    #[command(flatten)]
    options: CommandFlags,
}

#[derive(Args)]
#[command(mut_arg("reason", |it| it.required(true).help("What the agent is told")))]
pub struct SteerArguments {
    /// The id of a robot, or of a mission, or the first characters of a mission's
    #[arg(value_parser = super::id)]
    id: String,
    #[command(flatten)]
    options: CommandFlags,
}

fn assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE, such as x=3")?;
    Ok((name.trim().into(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

fn object(text: &str) -> Result<Value, serde_json::Error> {
    serde_json::from_str(text).map(Value::Object)
}

pub fn summary(runner: &RunnerView, approval: &Approval, now: Now) -> Value {
    let mut summary = json!(approval);
    (summary["runner"], summary["ms_left"]) =
        (json!(runner.name), json!(runner.ms_left(approval, now)));
    summary
}

/// Finds the one waiting request whose id starts with `prefix`, or else one that has ended, so that
/// its runner can say how it ended.
async fn find(client: &mut Client, prefix: &str) -> Result<(RunnerName, Approval), Failure> {
    let mut waiting = client.fleet.waiting_approvals(Now::read());
    waiting.retain(|(_, approval)| approval.approval_id.starts_with(prefix));
    waiting.dedup_by_key(|(_, approval)| &approval.approval_id);
    match waiting[..] {
        [(runner, approval)] => return Ok((runner.name.clone(), approval.clone())),
        [] => client.search(prefix).await,
        _ => {
            let ids = words::list(waiting.iter().map(|(_, approval)| &approval.approval_id), 8);
            let advice = format!("several ids start with `{prefix}`; give more of one: {ids}");
            return Err(Failure::Usage(output::one_line(&advice)));
        }
    }
    let ended = client
        .synced()
        .find_map(|it| Some((it.name.clone(), it.record.approvals.get(prefix)?.clone())));
    let message =
        format!("no waiting request has an id that starts with `{prefix}`; see `reins ls`");
    ended.ok_or_else(|| client.not_found(&message))
}

pub async fn show(client: &mut Client, id: &str, as_json: bool) -> Result<(), Failure> {
    let (name, approval) = find(client, id).await?;
    let Some(runner) = client.fleet.runner(&name) else { return Ok(()) };
    if as_json {
        return output::json(&summary(runner, &approval, Now::read())).map(drop);
    }
    output::line(&format!("{}  {}", approval.approval_id, approval.line()))?;
    let if_waiting = |text| Some(text).filter(|_| approval.state == ApprovalState::Waiting);
    let step = approval.mission_id.as_ref().zip(approval.step_index);
    let rows = [
        ("goal", approval.goal.clone()),
        ("step", step.map(|(mission_id, index)| format!("{} of {mission_id}", index + 1))),
        ("calls", approval.capability.clone().or(Some(approval.tool.clone()))),
        ("inputs", if_waiting(approval.inputs.text().to_owned())),
        ("then", Some(approval.steps_to_come.join("; ")).filter(|steps| !steps.is_empty())),
        ("why", Some(approval.cause.clone())),
        ("left", if_waiting(words::age(runner.ms_left(&approval, Now::read())))),
    ];
    let mut rows = rows.into_iter().filter_map(|(label, text)| Some((label, text?)));
    rows.try_for_each(|(label, text)| output::line(&format!("  {label:<7}{text}")).map(drop))
}

async fn connect(options: &CommandFlags, is_stop: bool) -> Result<Client, Failure> {
    let dial = if is_stop { Client::dial_to_stop } else { Client::dial };
    let mut client = dial(&options.common, SyncDetail::Abridged)?;
    client.await_summary(|_| true).await;
    client.require_any().map(|()| client)
}

async fn send(
    mut client: Client,
    options: &CommandFlags,
    runners: Vec<RunnerName>,
    action: Action,
) -> Result<(), Failure> {
    client.note_unreached();
    let mut sent = match action.method().is_stop() {
        true => SentCommands::for_stops(options, &client),
        false => SentCommands::new(options),
    };
    runners.iter().for_each(|runner| sent.send(&mut client, runner, action.clone(), false));
    sent.await_answers(&mut client, true).await;
    sent.finish()
}

pub async fn approve(arguments: ApproveArguments) -> Result<(), Failure> {
    let ApproveArguments { mission, set, inputs, request: Arguments { id, options } } = arguments;
    let mut client = connect(&options, false).await?;
    let (runner, approval) = find(&mut client, &id).await?;
    let is_waiting = approval.state == ApprovalState::Waiting;
    let mut edited =
        inputs.or_else(|| (is_waiting && !set.is_empty()).then(|| approval.inputs.value()));
    for (path, value) in set {
        let Some(inputs) = &mut edited else { break };
        let names = Vec::from_iter(json::leaves(inputs).into_iter().map(|(name, _)| name));
        // A mistyped name would be added and ignored, and the step would run as it was.
        *inputs.pointer_mut(&format!("/{}", path.replace('.', "/"))).ok_or_else(|| {
            let hint = hint(&path, names.iter().map(String::as_str));
            let advice =
                format!("--set: there is no input `{path}`{hint}; to add one, use --inputs");
            Failure::Usage(output::one_line(&advice))
        })? = value;
    }
    let (approval_id, inputs) = (approval.approval_id, edited.as_ref().map(Json::of));
    let action = Action::Approve { approval_id, rest_of_mission: mission, inputs };
    send(client, &options, vec![runner], action).await
}

pub async fn deny(Arguments { id, options }: Arguments) -> Result<(), Failure> {
    let mut client = connect(&options, true).await?;
    let (runner, Approval { approval_id, .. }) = find(&mut client, &id).await?;
    send(client, &options, vec![runner], Action::Deny { approval_id }).await
}

pub async fn ask(AskArguments { switch, options }: AskArguments) -> Result<(), Failure> {
    let client = connect(&options, switch == Switch::On).await?;
    let action = match switch {
        Switch::On => Action::RequireApproval {},
        Switch::Off => Action::WaiveApproval {},
    };
    let runs_missions =
        |runner: &&RunnerView| !runner.has_exited() && runner.offers(Method::RunMission);
    let runners = Vec::from_iter(client.synced().filter(runs_missions).map(|it| it.name.clone()));
    if runners.is_empty() {
        return Err(client.not_found("no runner here dispatches work"));
    }
    let unreached = client.require_all();
    send(client, &options, runners, action).await.and(unreached)
}

/// A mission that has ended is found too, so that its runner can say so.
async fn find_mission(client: &mut Client, id: &str) -> Result<(RunnerName, String), Failure> {
    let NamedTarget { id, mission_on, .. } = target::find_preferring_open(client, id).await?;
    let not_a_mission =
        || Failure::Usage(format!("{id} is an objective, and this takes a mission"));
    Ok((mission_on.ok_or_else(not_a_mission)?, id))
}

pub async fn step(StepArguments { id, options }: StepArguments) -> Result<(), Failure> {
    let mut client = connect(&options, false).await?;
    let (runner, mission_id) = find_mission(&mut client, &id).await?;
    send(client, &options, vec![runner], Action::StepMission { mission_id }).await
}

pub async fn steer(SteerArguments { id, options }: SteerArguments) -> Result<(), Failure> {
    let mut client = connect(&options, true).await?;
    if !client.fleet.robot_ids().contains(&*id) {
        let found = find_mission(&mut client, &id).await.map_err(|failure| match failure {
            Failure::Refused(cause) => {
                Failure::Refused(format!("{cause}\n{}", no_such_robot(&client, &id)))
            }
            other => other,
        });
        let (runner, mission_id) = found?;
        return send(client, &options, vec![runner], Action::SteerMission { mission_id }).await;
    }
    let action = Action::SteerRobot { robot_id: id.clone() };
    let recipients = planner::recipients(&client.fleet, &action, Now::read());
    let runners = Vec::from_iter(recipients.iter().map(|it| it.runner.name.clone()));
    if runners.is_empty() {
        return Err(client
            .not_found(&format!("no runner of {id} has an agent; `reins halt {id}` stops it")));
    }
    send(client, &options, runners, action).await
}
