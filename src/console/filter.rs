//! Reads a filter such as `blocked !arm state:failing battery<20`, and tests rows against it.

use std::cmp::Ordering;

use super::{overview::failure_count, prelude::*};
use crate::planner::Standing;

/// How many of a robot's newest missions and calls a filter looks at for a failure.
const RECENT_WORK: usize = 20;

enum Test {
    Word(String),
    /// The field has one of these values.
    Field(&'static str, Vec<String>),
    Measure(&'static str, Ordering, f64),
}

const FIELDS: [&str; 8] =
    ["robot", "state", "runner", "mission", "capability", "by", "cause", "error"];
const MEASURES: [&str; 3] = ["battery", "speed", "fail"];

/// A row must pass every test, or fail it if the test is negated.
pub struct RowFilter(Vec<(bool, Test)>);

/// The term that finds the rows whose `field` is `value`.
pub fn term(field: &str, value: &str) -> String {
    let value = value.replace('"', "");
    if value.contains(' ') { format!("{field}:\"{value}\"") } else { format!("{field}:{value}") }
}

fn read(term: &str) -> Test {
    let after = |name: &str, sign| term.strip_prefix(name)?.strip_prefix(sign);
    let field = FIELDS.into_iter().find_map(|name| match (name, after(name, ':')?) {
        ("cause" | "error", text) => Some(Test::Field("cause", vec![text.into()])),
        (_, values) => Some(Test::Field(name, values.split(',').map(String::from).collect())),
    });
    let signs = [('<', Ordering::Less), ('>', Ordering::Greater)];
    let measure = itertools::iproduct!(MEASURES, signs).find_map(|(name, (sign, ordering))| {
        Some(Test::Measure(name, ordering, after(name, sign)?.trim_end_matches('%').parse().ok()?))
    });
    field.or(measure).unwrap_or_else(|| Test::Word(term.into()))
}

impl RowFilter {
    pub fn new(text: &str) -> Self {
        let (text, mut is_quoted) = (text.to_lowercase(), false);
        let terms = text.split(|letter: char| {
            is_quoted ^= letter == '"';
            letter.is_whitespace() && !is_quoted
        });
        let tests = terms.map(|term| {
            // `-1` is the end of a robot's id, and no negation.
            let dashed = term.strip_prefix('-').filter(|rest| !rest.starts_with(char::is_numeric));
            let negated = term.strip_prefix('!').or(dashed);
            (negated.is_some(), negated.unwrap_or(term).replace('"', ""))
        });
        let tests = tests.filter(|(_, term)| !term.is_empty());
        Self(tests.map(|(is_negated, term)| (is_negated, read(&term))).collect())
    }

    /// Explains a term such as `battery<low`, which looks like a comparison and is only a word.
    pub fn mistake(&self) -> Option<String> {
        self.0.iter().find_map(|(_, test)| {
            let Test::Word(word) = test else { return None };
            let (name, _) = word.split_once(['<', '>', '='])?;
            let advice = || format!("`{word}` needs < or > and a number, as in {name}<20");
            MEASURES.contains(&name).then(advice)
        })
    }

    pub fn passes(&self, ui: &UiState, row: &Row) -> bool {
        let subjects = || ui.view().subjects(ui, row).into_iter();
        let has = |word: &String| {
            ui.view().search_text(ui, row).is_some_and(|text| plain_text(&text).contains(word))
        };
        let values = |field| subjects().flat_map(move |subject| values(ui, &subject, field));
        self.0.iter().all(|(is_negated, test)| {
            let holds = match test {
                Test::Word(word) => has(word),
                // A line that only its view understands, such as one of the log, has these in its text.
                Test::Field("cause" | "by" | "runner", wanted) if matches!(row, Row::Custom(_)) => {
                    wanted.iter().any(has)
                }
                Test::Field(field, wanted) => values(field).any(|value| {
                    wanted.iter().any(|wanted| fits(field, &plain_text(&value), wanted))
                }),
                Test::Measure(name, ordering, limit) => {
                    subjects().flat_map(|it| robots(ui, &it)).any(|robot| {
                        measure(&robot, name).is_some_and(|it| it.total_cmp(limit) == *ordering)
                    })
                }
            };
            holds != *is_negated
        })
    }
}

fn plain_text(text: &str) -> String {
    text.to_lowercase().replace('"', "")
}

/// A robot's id must match whole, or `amr-1` would find `amr-10`. A last `*` matches any rest.
fn fits(field: &str, value: &str, wanted: &str) -> bool {
    match (field, wanted.strip_suffix('*')) {
        ("robot", None) => value == wanted || wanted.is_empty(),
        ("robot", Some(start)) => value.starts_with(start),
        _ => value.contains(wanted),
    }
}

fn robots<'a>(ui: &'a UiState, subject: &Row) -> Vec<RobotView<'a>> {
    match subject {
        Row::Robot(id) => Vec::from_iter(ui.fleet.robot(id, ui.now)),
        other => Targets::of(&ui.fleet, ui.now, [other.clone()]).robots.into_values().collect(),
    }
}

/// The missions that a row stands for. For a robot they are its `most` newest.
fn missions<'a>(ui: &'a UiState, subject: &Row, most: usize) -> Vec<MissionRef<'a>> {
    let work = match subject {
        Row::Mission(key) => return Vec::from_iter(ui.mission(key)),
        Row::Session(key) => {
            return Vec::from_iter(ui.session(key).and_then(SessionRef::last_mission));
        }
        Row::Robot(id) => ui.fleet.robot(id, ui.now).map(|robot| robot.recent_work(most)),
        Row::Objective(id) => ui.fleet.objective(id, ui.now).map(|objective| {
            objective.rounds(most).into_iter().map(|round| (round.runner, round.work)).collect()
        }),
        Row::Custom(_) => None,
    };
    work.into_iter()
        .flatten()
        .filter_map(|(runner, work)| Some((runner, work.mission()?)))
        .collect()
}

/// The failures of a row's recent missions, so that a word finds an error in every view.
pub fn recent_failures(ui: &UiState, subject: &Row) -> Vec<String> {
    let failures = missions(ui, subject, RECENT_WORK).into_iter();
    failures.flat_map(|(_, mission)| mission.failure().into_iter().chain(mission.cause())).collect()
}

fn values(ui: &UiState, subject: &Row, field: &str) -> Vec<String> {
    let of_missions = |read: &dyn Fn(MissionRef) -> Vec<String>| {
        missions(ui, subject, 1).into_iter().flat_map(read).collect()
    };
    match (field, subject) {
        ("robot", _) => robots(ui, subject).iter().map(|robot| robot.id.into()).collect(),
        ("runner", _) => {
            let runners = Targets::of(&ui.fleet, ui.now, [subject.clone()]).runners;
            runners.into_keys().map(String::from).collect()
        }
        ("cause", _) => recent_failures(ui, subject),
        ("state", Row::Robot(_)) => Vec::from_iter(robots(ui, subject).iter().flat_map(|robot| {
            let standing = Standing::of(robot).word();
            let failed = if standing == "failing" { "failed" } else { "" };
            [standing, failed, robot.movement().word()].map(String::from)
        })),
        ("state", Row::Objective(id)) => {
            Vec::from_iter(ui.fleet.objective(id, ui.now).map(|it| it.phase_words().into()))
        }
        ("state", _) => of_missions(&|(runner, mission)| {
            let status = runner.status(mission).word();
            vec![status.into(), if status == "failed" { "failing".into() } else { String::new() }]
        }),
        ("mission", _) => of_missions(&|(_, it)| vec![it.title().into(), it.id.to_string()]),
        ("capability", _) => {
            of_missions(&|(_, it)| it.steps().map(|step| step.capability().into()).collect())
        }
        _ => of_missions(&|(_, it)| {
            Vec::from_iter(it.start().and_then(|it| Some(it.by.as_ref()?.to_string())))
        }),
    }
}

fn measure(robot: &RobotView, name: &str) -> Option<f64> {
    Some(match name {
        "battery" => robot.readings()?.telemetry.battery?.percent,
        "speed" => robot.readings()?.telemetry.speed?.linear,
        _ => failure_count(robot).map(|(failed, all)| 100.0 * failed as f64 / all as f64)?,
    })
}
