//! `check`, and what the commands that start missions share with it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::Args;
use serde_json::json;

use super::{Common, Failure, client::Client, output};
use crate::{
    cli::file,
    draft::{self, Finding, Outputs},
    fleet::{RunnerView, words},
    link::SyncDetail,
    protocol::{Method, Mission},
};

#[derive(Args)]
pub struct Arguments {
    /// A mission as JSON; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    common: Common,
}

pub async fn run(Arguments { file, common }: Arguments) -> Result<(), Failure> {
    let draft = Draft::read(&file)?;
    let mut client = Client::dial(&common, SyncDetail::Abridged)?;
    let mut runner = None;
    if let Ok(mission) = draft::parse(&draft.text) {
        client.settle().await;
        if client.named {
            client.require_all()?;
        }
        let unchecked = "capabilities, robots, inputs and outputs were not checked";
        match choose_runner(&client, &mission) {
            Ok(chosen) => runner = Some(chosen),
            _ if client.synced().next().is_none() => {
                output::note(&format!("no runner answered, so {unchecked}"));
            }
            Err(Failure::Refused(cause)) => return Err(Failure::Refused(cause)),
            Err(Failure::Usage(cause) | Failure::Unreachable(cause)) => {
                output::note(&format!("{unchecked}: {cause}"));
            }
        }
    }
    let findings = draft.lint(runner, None);
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let name = runner.map(|runner| &runner.name);
    if common.json {
        output::json(&json!({"ok": errors == 0, "runner": name, "findings": findings}))?;
    } else {
        for finding in &findings {
            output::line(&format!("{}:{finding}", draft.label))?;
        }
        if errors == 0 {
            let against = name.map(|name| format!(" for {name}")).unwrap_or_default();
            output::line(&format!("{}: no errors{against}", draft.label))?;
        }
    }
    match errors {
        0 => Ok(()),
        _ => {
            Err(Failure::Refused(format!("{} has {}", draft.label, words::count(errors, "error"))))
        }
    }
}

/// A mission's text, and what to call it in messages.
pub struct Draft {
    pub label: String,
    pub text: String,
}

impl Draft {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        Ok(Self { label: file::label(path), text: file::read_text(path)? })
    }

    pub fn parse(&self) -> Result<Mission, Failure> {
        let placed = |finding| output::one_line(&format!("{}:{finding}", self.label));
        draft::parse(&self.text).map_err(|finding| Failure::Refused(placed(finding)))
    }

    pub fn lint(&self, runner: Option<&RunnerView>, recorded: Option<&Outputs>) -> Vec<Finding> {
        RunnerView::lint(runner, &self.text, recorded)
    }

    /// Prints the findings, and fails if one is an error.
    pub fn require_sound(&self, findings: &[Finding]) -> Result<(), Failure> {
        findings.iter().for_each(|finding| output::note(&format!("{}:{finding}", self.label)));
        match findings.iter().filter(|finding| finding.is_error()).count() {
            0 => Ok(()),
            errors => {
                Err(Failure::Refused(format!("not started: {}", words::count(errors, "error"))))
            }
        }
    }
}

fn robots_of(runner: &RunnerView) -> BTreeSet<&str> {
    runner.record.robots().map(|robot| robot.robot_id.as_str()).collect()
}

/// Two windows of one agent: `NAME` and `NAME-2`, on the same robots.
fn are_twins(one: &RunnerView, other: &RunnerView) -> bool {
    let stem = |runner: &RunnerView| {
        runner.name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('-').to_owned()
    };
    (stem(one), one.traits(), robots_of(one)) == (stem(other), other.traits(), robots_of(other))
}

/// The runner that has the mission's robots. It never guesses between unrelated runners.
pub fn choose_runner<'a>(client: &'a Client, mission: &Mission) -> Result<&'a RunnerView, Failure> {
    let planned = mission.planned_robots().flatten();
    let wanted: BTreeSet<_> = planned.filter(|robot| !robot.contains("{{")).collect();
    if wanted.is_empty() {
        client.require_all()?;
    }
    let mut runners: Vec<_> = client.synced().filter(|runner| !runner.has_exited()).collect();
    // Each test is dropped if nobody passes it, so that the lint or the runner names the cause.
    let mut prefer = |test: &dyn Fn(&RunnerView) -> bool| {
        let any = runners.iter().any(|runner| test(runner));
        runners.retain(|runner| !any || test(runner));
        any
    };
    let has_robots = prefer(&|runner| wanted.iter().all(|id| robots_of(runner).contains(&**id)));
    prefer(&|runner| runner.allows(Method::RunMission));
    prefer(&|runner| !runner.is_unsupervised());
    if !has_robots {
        client.require_all()?;
    }
    let list = |describe: &dyn Fn(&RunnerView) -> String| {
        runners.iter().map(|runner| describe(runner)).collect::<Vec<_>>().join("; ")
    };
    match runners.first() {
        Some(first) if runners.iter().all(|other| are_twins(first, other)) => Ok(first),
        Some(_) if has_robots => {
            let names = list(&|runner| runner.name.to_string()).replace(';', ",");
            Err(Failure::Usage(format!(
                "several runners could run it ({names}); pick one with --runner"
            )))
        }
        _ => {
            let held =
                list(&|r| format!("{} has {}", r.name, Vec::from_iter(robots_of(r)).join(", ")));
            let wanted = Vec::from_iter(wanted).join(", ");
            Err(client.not_found(&format!(
                "no one runner has the robots {wanted}: {}",
                output::brief(&held)
            )))
        }
    }
}
