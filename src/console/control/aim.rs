//! What a command is aimed at, and the same in words before it is sent.

use crate::{
    console::{
        app::App,
        keymap::{Act, BINDINGS},
        list::{MissionKey, Row},
        targets::{Run, Targets},
    },
    fleet::{ObjectiveView, RunnerView, words},
    planner::{TargetChoice, TargetNames, UnclearTarget},
    protocol::{Target, TargetKind},
};

/// How many targets a preview names.
const NAMED: usize = 4;

pub struct Aim {
    pub act: Act,
    pub scope: Scope,
    pub reason: Option<String>,
}

pub enum Scope {
    /// The marked rows, else the selected one.
    Chosen,
    All,
    Named(Vec<Row>),
    /// A robot that may be of a runner which has not yet said which it has.
    Unlisted(String),
}

/// Reads what was typed after a command's name.
pub fn read(
    app: &App,
    names: &TargetNames,
    act: Act,
    argument: Option<&str>,
) -> Result<Aim, UnclearTarget> {
    let Some(argument) = argument.filter(|_| act != Act::HaltAll) else {
        return Ok(Aim { reason: argument.map(String::from), ..Aim::of_key(act) });
    };
    let (first, rest) = argument.split_once(' ').unwrap_or((argument, ""));
    let may_be_unlisted = act == Act::Halt
        && first != "--"
        && app.live_fleet().runners().any(RunnerView::has_unknown_robots);
    let unlisted = || {
        let reason = Some(rest.trim().to_owned()).filter(|rest| !rest.is_empty());
        Aim { act, scope: Scope::Unlisted(first.into()), reason }
    };
    let aim = match names.parse(argument) {
        Err(question)
            if may_be_unlisted && question.word == first && question.suggestions.is_empty() =>
        {
            return Ok(unlisted());
        }
        aim => aim?,
    };
    let (act, scope) = match aim.at {
        TargetChoice::Selection if may_be_unlisted && Targets::chosen(app).robots.is_empty() => {
            return Ok(unlisted());
        }
        TargetChoice::Selection => (act, Scope::Chosen),
        TargetChoice::All => (if act == Act::Halt { Act::HaltAll } else { act }, Scope::All),
        TargetChoice::Named(targets) => {
            (act, Scope::Named(targets.into_iter().flat_map(|it| rows_of(app, it)).collect()))
        }
    };
    Ok(Aim { act, scope, reason: aim.reason })
}

fn rows_of(app: &App, Target { kind, id }: Target) -> Vec<Row> {
    match kind {
        TargetKind::Robot => vec![Row::Robot(id)],
        TargetKind::Objective => vec![Row::Objective(id)],
        TargetKind::Mission | TargetKind::Other => {
            let row =
                |runner| Some(Row::Mission(MissionKey::of(runner, runner.record.mission(&id)?)));
            app.live_fleet().runners().filter_map(row).collect()
        }
    }
}

impl Aim {
    pub fn of_key(act: Act) -> Self {
        Self {
            act,
            scope: if act == Act::HaltAll { Scope::All } else { Scope::Chosen },
            reason: None,
        }
    }

    pub fn targets<'a>(&self, app: &'a App) -> Targets<'a> {
        match &self.scope {
            Scope::Chosen => Targets::chosen(app),
            Scope::Named(rows) => Targets::of(app, rows),
            Scope::All if !matches!(self.act, Act::HaltAll | Act::Release) => Targets::of(
                app,
                &Vec::from_iter(app.fleet.lane_ids().iter().map(|&id| Row::Robot(id.into()))),
            ),
            Scope::All | Scope::Unlisted(_) => Targets::default(),
        }
    }

    /// Such as `halt amr-7, with the reason "spill"`.
    pub fn preview(&self, app: &App) -> String {
        let act = if self.act == Act::HaltAll { Act::Halt } else { self.act };
        let verb =
            BINDINGS.iter().find(|binding| binding.act == act).map_or("", |binding| binding.name);
        let hit = match (&self.scope, act) {
            (Scope::All, Act::Halt | Act::Release) => "EVERY robot".into(),
            (Scope::Unlisted(id), _) => {
                format!("{id}, if a runner that is still connecting has it")
            }
            (Scope::Named(_), _) if app.past.is_some() => "what is named, as it is now".into(),
            _ => match hit_by(act, &self.targets(app)) {
                names if names.is_empty() => return format!("there is nothing here to {verb}"),
                names => words::list(names.iter(), NAMED),
            },
        };
        let reason = self.reason.as_ref().map(|reason| format!(", with the reason \"{reason}\""));
        format!("Enter: {verb} {hit}{}", reason.unwrap_or_default())
    }
}

fn hit_by(act: Act, targets: &Targets) -> Vec<String> {
    let mission =
        |(_, run): Run| format!("{} on {}", run.title(), run.current_step().robot_words());
    let objective = |view: &ObjectiveView| view.record().objective.clone();
    match act {
        Act::Pause | Act::Cancel => {
            let objectives = targets.stoppable_objectives().into_iter().map(objective);
            targets.missions.values().copied().map(mission).chain(objectives).collect()
        }
        Act::Resume if targets.paused_missions().next().is_some() => {
            targets.paused_missions().map(mission).collect()
        }
        Act::Resume if targets.objectives.is_empty() => {
            targets.stopped_budgets().map(objective).collect()
        }
        Act::Resume => targets.budgets.values().map(objective).collect(),
        Act::Release => targets.halted_robots().map(|robot| robot.id.into()).collect(),
        Act::Budget => targets.runners.keys().map(|name| format!("the agent of {name}")).collect(),
        Act::Edit | Act::Pursue => {
            targets.robots.keys().map(|id| format!("the mission of {id}")).collect()
        }
        _ => targets.robots.keys().map(|id| id.to_string()).collect(),
    }
}

/// What the key that halts would hit now, for the hint line.
pub fn halt_hint(app: &App, selected: &Targets) -> String {
    const WIDTH: usize = 28;
    let marks = if app.has_marks() { app.list().marks.len() } else { 0 };
    let names = |targets: &Targets| Vec::from_iter(targets.robots.keys().copied()).join(", ");
    let (names, count) = match marks {
        0 => (names(selected), words::count(selected.robots.len(), "robot")),
        1..=NAMED => (names(&Targets::chosen(app)), format!("{marks} marked")),
        _ => return format!("halt {marks} marked"),
    };
    match names.chars().count() {
        0 => "no robot".into(),
        1..=WIDTH => format!("halt {names}"),
        _ if names.contains(", ") => format!("halt {count}"),
        // Long ids tend to differ at their ends.
        length => format!("halt ..{}", String::from_iter(names.chars().skip(length - WIDTH))),
    }
}
