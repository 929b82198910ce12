//! Groups a fleet's problems by their cause, and sets aside those that have been acknowledged.

use std::{cmp::Reverse, collections::HashMap};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    Concern, Fleet, RunnerName, Subject,
    problems::{self, Problem},
    words,
};
use crate::{
    clock::Now,
    protocol::{Millis, limits},
};

/// By key and runner, the newest event through which a console's own operator has acknowledged.
pub type OwnAcknowledgements = HashMap<String, HashMap<RunnerName, u64>>;

/// One row of the inbox: every open problem that has the same cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    pub concern: Concern,
    /// Names the cause, in the same way on every console.
    pub key: String,
    pub cause: String,
    /// What the newest of the problems is about.
    pub subject: Subject,
    /// The robots that have the problem, the newest first.
    pub robots: Vec<String>,
    /// Each runner that has the problem, with the `seq` of its newest.
    pub runners: Vec<(RunnerName, u64)>,
    pub count: usize,
    /// When the newest came, on this machine's clock, if it is an event and not a state.
    pub wall_ms: Option<Millis>,
    pub text: String,
    /// It is set only if all of the problems have been acknowledged.
    pub acknowledged_by: Option<String>,
}

impl Attention {
    /// Whether it counts as an alert: it is counted on the tab, and can be acknowledged.
    pub fn is_alert(&self) -> bool {
        self.acknowledged_by.is_none() && self.concern != Concern::Halted
    }
}

impl Concern {
    /// The first word of an acknowledgement's key. Runners store keys, so these must never change.
    pub fn word(self) -> &'static str {
        match self {
            Self::Alarm => "alarm",
            Self::LockOverridden => "override",
            Self::StopFailed => "stop-failed",
            Self::NotSupervised => "not-supervised",
            Self::RunnerStale => "no-data",
            Self::Approval => "request",
            Self::DiskFault => "disk",
            Self::SiteFault => "off-site",
            Self::PolicyFault => "policy",
            Self::RobotLinkDown => "link-down",
            Self::StopUnconfirmed => "unconfirmed",
            Self::LeftMoving => "left-moving",
            Self::TwoMissions => "two-missions",
            Self::Alert => "alert",
            Self::ObjectiveBlocked => "blocked",
            Self::SameFailure => "runaway",
            Self::BudgetLow => "budget",
            Self::Note => "note",
            Self::MissionFailed => "failed",
            Self::Halted => "halted",
        }
    }

    /// False for what only this console can judge, and for a request, which needs an answer.
    pub fn is_shared(self) -> bool {
        !matches!(self, Self::RunnerStale | Self::Approval)
    }
}

/// Lists the open items, most urgent first, and then the acknowledged ones.
pub(super) fn gather(fleet: &Fleet, own: &OwnAcknowledgements, now: Now) -> Vec<Attention> {
    let problems = problems::find(fleet, now);
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for problem in &problems {
        groups.entry((problem.concern, &*problem.cause)).or_default().push(problem);
    }
    let items = groups.into_iter().filter_map(|((concern, cause), problems)| {
        let mut key = match concern {
            Concern::Note => cause.into(),
            _ => format!("{} {cause}", concern.word()),
        };
        key.truncate(key.floor_char_boundary(limits::ID_BYTES));
        let acknowledged = acknowledgements(&key, &problems, own);
        let by = |it: &Problem| {
            let given = acknowledged.get(&it.runner.name)?;
            given.iter().find(|(through, _)| it.seq <= *through).map(|(_, by)| *by)
        };
        let (open, seen): (Vec<_>, Vec<_>) = problems.into_iter().partition(|it| by(it).is_none());
        let acknowledged_by = seen.first().filter(|_| open.is_empty()).and_then(|it| by(it));
        let item = summarize(key.clone(), if open.is_empty() { seen } else { open }, now)?;
        Some(Attention { acknowledged_by: acknowledged_by.map(String::from), ..item })
    });
    let rank = |it: &Attention| (it.acknowledged_by.is_some(), it.concern, Reverse(it.count));
    items.sorted_by_key(rank).collect()
}

/// For each runner that has one of these problems, through which events whoever has acknowledged.
fn acknowledgements<'a>(
    key: &str,
    problems: &[&Problem<'a>],
    own: &OwnAcknowledgements,
) -> HashMap<&'a RunnerName, Vec<(u64, &'a str)>> {
    let runners = problems.iter().map(|it| it.runner).dedup_by(|a, b| a.name == b.name);
    HashMap::from_iter(runners.map(|runner| {
        let shared = runner.record.inbox().into_iter().flat_map(|inbox| &inbox.acknowledged);
        let shared = shared.filter(|it| it.key == key).map(|it| (it.through, &*it.by));
        let own = own.get(key).and_then(|by_runner| by_runner.get(&runner.name));
        (&runner.name, shared.chain(own.map(|through| (*through, "you"))).collect())
    }))
}

fn summarize(key: String, mut problems: Vec<&Problem>, now: Now) -> Option<Attention> {
    let wall_ms = |it: &Problem| Some(it.runner.wall_time(it.at?, now));
    problems.sort_by_key(|it| Reverse((wall_ms(it), it.seq)));
    let newest = *problems.first()?;
    let robots =
        Vec::from_iter(problems.iter().filter_map(|it| it.robot).unique().map(String::from));
    let mut runners = IndexMap::<_, u64>::new();
    for problem in &problems {
        let seq = runners.entry(&problem.runner.name).or_default();
        *seq = problem.seq.max(*seq);
    }
    // A note that was left on several runners is still one note.
    let count = if newest.concern == Concern::Note { 1 } else { problems.len() };
    Some(Attention {
        concern: newest.concern,
        key,
        cause: newest.cause.to_string(),
        subject: newest.subject.clone(),
        text: describe(&problems, count, &robots)?,
        robots,
        runners: runners.into_iter().map(|(name, seq)| (name.clone(), seq)).collect(),
        count,
        wall_ms: wall_ms(newest),
        acknowledged_by: None,
    })
}

/// `problems` has the newest first.
fn describe(problems: &[&Problem], count: usize, robots: &[String]) -> Option<String> {
    let newest = problems.first()?;
    let names = words::list(robots.iter(), 2);
    let Subject::Mission(_, id) = &newest.subject else {
        return Some(match (count, robots.len()) {
            (1, _) => newest.text.clone(),
            (_, robots @ 2..) if newest.concern == Concern::Halted => {
                format!("{robots} robots are {}: {names}", newest.cause)
            }
            (_, ..=1) => format!("{} (and {} more like it)", newest.text, count - 1),
            (_, robots) => format!("{} on {robots} robots: {names}", newest.cause),
        });
    };
    let is_partial = |it: &&Problem| {
        it.runner.has_older_history()
            || it.runner.is_summarized()
            || it.runner.record.failures.is_trimmed
    };
    let times = format!("{count}{} times", if problems.iter().any(is_partial) { "+" } else { "" });
    if robots.len() > 1 {
        return Some(format!(
            "{}: failed {times} on {} robots: {names}",
            newest.cause,
            robots.len()
        ));
    }
    let failure = newest.runner.record.failures.by_mission.get(id)?;
    let robot = newest.robot.map(|id| format!("{id}: ")).unwrap_or_default();
    let ended = if failure.is_lost { "lost" } else { "failed" };
    let times = if count > 1 { format!(" {times}") } else { String::new() };
    Some(format!("{robot}{} {ended}{times}: {}", failure.title, failure.text))
}
