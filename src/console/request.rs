//! A command that the operator asked for, its targets, and a preview of it before it is sent.

use color_eyre::eyre::Result;

use super::prelude::*;
use crate::{
    planner::{TargetChoice, TargetNames, UnclearTarget},
    protocol::{Target, TargetKind},
};

const NAMED: usize = 4;

pub struct CommandRequest {
    pub act: UiAction,
    pub scope: Scope,
    pub reason: Option<String>,
}

pub enum Scope {
    /// The marked rows, or else the selected one.
    Chosen,
    All,
    Named(Vec<Row>),
    /// A robot id that no runner has listed, but that a runner which is still connecting may have.
    Unlisted(String),
}

/// Parses the targets and the reason that were typed after a command's name in the palette.
pub fn read(
    ui: &UiState,
    names: &TargetNames,
    act: UiAction,
    argument: Option<&str>,
) -> Result<CommandRequest, UnclearTarget> {
    let Some(argument) = argument.filter(|_| act != UiAction::HaltAll) else {
        let reason = argument.map(String::from);
        return Ok(CommandRequest { reason, ..CommandRequest::of_key(act) });
    };
    let (first, rest) = argument.split_once(' ').unwrap_or((argument, ""));
    let may_be_unlisted = act == UiAction::Halt
        && first != "--"
        && ui.live_fleet().runners().any(RunnerView::has_unknown_robots);
    let unlisted = || {
        let reason = Some(rest.trim().to_owned()).filter(|rest| !rest.is_empty());
        CommandRequest { act, scope: Scope::Unlisted(first.into()), reason }
    };
    let is_unknown = |it: &UnclearTarget| it.word == first && it.suggestions.is_empty();
    let request = match names.parse(argument, act.is_stop()) {
        Err(unclear) if may_be_unlisted && is_unknown(&unclear) => return Ok(unlisted()),
        request => request?,
    };
    let (act, scope) = match request.at {
        TargetChoice::Selection if may_be_unlisted && ui.chosen_targets().robots.is_empty() => {
            return Ok(unlisted());
        }
        TargetChoice::Selection => (act, Scope::Chosen),
        TargetChoice::All if act == UiAction::Halt => (UiAction::HaltAll, Scope::All),
        TargetChoice::All => (act, Scope::All),
        TargetChoice::Named(targets) => {
            (act, Scope::Named(targets.into_iter().flat_map(|it| rows_of(ui, it)).collect()))
        }
    };
    Ok(CommandRequest { act, scope, reason: request.reason })
}

fn rows_of(ui: &UiState, Target { kind, id }: Target) -> Vec<Row> {
    match kind {
        TargetKind::Robot => vec![Row::Robot(id)],
        TargetKind::Objective => vec![Row::Objective(id)],
        TargetKind::Mission | TargetKind::Approval | TargetKind::Other => {
            let row =
                |runner| Some(Row::Mission(MissionKey::of(runner, runner.record.mission(&id)?)));
            ui.live_fleet().runners().filter_map(row).collect()
        }
    }
}

impl CommandRequest {
    pub fn of_key(act: UiAction) -> Self {
        let scope = if act == UiAction::HaltAll { Scope::All } else { Scope::Chosen };
        Self { act, scope, reason: None }
    }

    pub fn targets<'a>(&self, ui: &'a UiState) -> Targets<'a> {
        let of = |rows: Vec<Row>| Targets::of(&ui.fleet, ui.now, rows);
        match &self.scope {
            Scope::Chosen => ui.chosen_targets(),
            Scope::Named(rows) => of(rows.clone()),
            Scope::All if !matches!(self.act, UiAction::HaltAll | UiAction::Release) => {
                of(ui.fleet.lane_ids().iter().map(|&id| Row::Robot(id.into())).collect())
            }
            Scope::All | Scope::Unlisted(_) => of(Vec::new()),
        }
    }

    /// Says what Enter would do, such as `halt amr-7, with the reason "spill"`.
    pub fn preview(&self, ui: &UiState) -> String {
        let act = if self.act == UiAction::HaltAll { UiAction::Halt } else { self.act };
        let verb = ui.settings.keys.name(act);
        let hit = match (&self.scope, act) {
            (Scope::All, UiAction::Halt | UiAction::Release) => "EVERY robot".into(),
            (Scope::Unlisted(id), _) => {
                format!("{id}, if a runner that is still connecting has it")
            }
            (Scope::Named(_), _) if ui.past.is_some() => "what is named, as it is now".into(),
            _ => match target_names(act, &self.targets(ui)) {
                names if names.is_empty() => return format!("there is nothing here to {verb}"),
                names => words::list(names.iter(), NAMED),
            },
        };
        let reason = self.reason.as_ref().map(|reason| format!(", with the reason \"{reason}\""));
        format!("Enter: {verb} {hit}{}", reason.unwrap_or_default())
    }
}

fn target_names(act: UiAction, targets: &Targets) -> Vec<String> {
    use UiAction::{Budget, Cancel, Edit, Pause, Pursue, Release, Resume};
    let mission =
        |(_, run): MissionRef| format!("{} on {}", run.title(), run.current_step().robot_words());
    let objective = |view: &ObjectiveView| view.record().objective.clone();
    match act {
        Pause | Cancel => {
            let objectives = targets.stoppable_objectives().into_iter().map(objective);
            targets.missions.values().copied().map(mission).chain(objectives).collect()
        }
        Resume if targets.paused_missions().next().is_some() => {
            targets.paused_missions().map(mission).collect()
        }
        Resume if targets.objectives.is_empty() => {
            targets.stopped_objectives().map(objective).collect()
        }
        Resume => targets.open_objectives.values().map(objective).collect(),
        Release | UiAction::Unlock | UiAction::Override => {
            targets.halted_robots().map(|robot| robot.id.into()).collect()
        }
        UiAction::Ask | UiAction::AskOff => {
            targets.runners.keys().map(|it| it.to_string()).collect()
        }
        Budget => targets.runners.keys().map(|name| format!("the agent of {name}")).collect(),
        Edit | Pursue => targets.robots.keys().map(|id| format!("the mission of {id}")).collect(),
        _ => targets.robots.keys().map(|id| id.to_string()).collect(),
    }
}

/// The hint for the halt key, which names the robots that it would halt.
pub fn halt_hint(ui: &UiState, selected: &Targets) -> String {
    const WIDTH: usize = 28;
    let marks = if ui.has_marks() { ui.list().marks.len() } else { 0 };
    let names = |targets: &Targets| Vec::from_iter(targets.robots.keys().copied()).join(", ");
    let (names, count) = match marks {
        0 => (names(selected), words::count(selected.robots.len() + selected.left_out, "robot")),
        1..=NAMED => (names(&ui.chosen_targets()), format!("{marks} marked")),
        _ => return format!("halt {marks} marked"),
    };
    match names.chars().count() {
        0 => "no robot".into(),
        1..=WIDTH => format!("halt {names}"),
        _ if names.contains(", ") => format!("halt {count}"),
        // Keep the end of a long id, since that is where ids tend to differ.
        length => format!("halt ..{}", String::from_iter(names.chars().skip(length - WIDTH))),
    }
}
