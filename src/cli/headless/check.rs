//! `reins check`, and the reading, linting and choice of runner that `run` and `pursue` also use.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::Args;
use itertools::Itertools;
use serde_json::json;

use super::{CommonFlags, Failure, check_policy, client::Client, output};
use crate::{
    cli::file,
    draft::{self, Finding, Outputs},
    fleet::{RunnerView, words},
    link::SyncDetail,
    policy::Policy,
    protocol::{Method, Mission},
};

#[derive(Args)]
pub struct Arguments {
    /// The mission's JSON or YAML file, or a policy file whose name ends in .toml. Use - for a mission on standard input
    #[arg(required_unless_present = "policy")]
    file: Option<PathBuf>,
    /// Check this policy file. With a mission, check the mission against it, and not against its runner's policy
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    common: CommonFlags,
}

pub async fn run(Arguments { file, policy, common }: Arguments) -> Result<(), Failure> {
    let is_toml = |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
    match (file, policy) {
        (Some(file), Some(policy)) => {
            let invalid = |error| {
                Failure::Refused(output::one_line(&format!("{}:{error}", file::label(&policy))))
            };
            check_mission(&file, Some(&check_policy::read(&policy)?.map_err(invalid)?), &common)
                .await
        }
        (Some(file), None) if !is_toml(&file) => check_mission(&file, None, &common).await,
        (file, policy) => check_policy::run(&file.or(policy).unwrap_or_default(), &common).await,
    }
}

async fn check_mission(
    file: &Path,
    policy: Option<&Policy>,
    common: &CommonFlags,
) -> Result<(), Failure> {
    let draft = MissionText::read(file, common)?;
    let mut client = Client::dial(common, SyncDetail::Abridged)?;
    let mut runner = None;
    if Policy::parse(&draft.text).is_ok() {
        output::note("this looks like a policy: check it with `reins check --policy FILE`");
    }
    if let Ok(mission) = draft::parse(&draft.text) {
        client.await_full_state().await;
        if client.is_explicit {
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
    let policy = policy.or(runner.and_then(RunnerView::policy));
    let findings = RunnerView::lint_with(runner, policy, &draft.text, None);
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let (label, name) = (&draft.label, runner.map(|runner| &runner.name));
    if common.json {
        output::json(&json!({"ok": errors == 0, "runner": name, "findings": findings}))?;
    } else {
        for finding in &findings {
            output::line(&format!("{label}:{finding}"))?;
        }
        if errors == 0 {
            let against = name.map(|name| format!(" for {name}")).unwrap_or_default();
            output::line(&format!("{label}: no errors{against}"))?;
        }
    }
    if errors > 0 {
        return Err(Failure::Refused(format!("{label} has {}", words::count(errors, "error"))));
    }
    Ok(())
}

/// The text of a mission, with the name to use for it in messages.
pub struct MissionText {
    pub label: String,
    pub text: String,
    /// The command prints JSON, so its mistakes are given as JSON too.
    pub json: bool,
}

impl MissionText {
    pub fn read(path: &Path, common: &CommonFlags) -> Result<Self, Failure> {
        Ok(Self { label: file::label(path), text: file::read_text(path)?, json: common.json })
    }

    pub fn parse(&self) -> Result<Mission, Failure> {
        draft::parse(&self.text)
            .map_err(|finding| self.refusal(&format!("{}:{finding}", self.label), &[finding]))
    }

    fn refusal(&self, message: &str, findings: &[Finding]) -> Failure {
        let error = output::one_line(message);
        let printed = self
            .json
            .then(|| output::json(&json!({"ok": false, "error": error, "findings": findings})));
        printed.and_then(Result::err).unwrap_or(Failure::Refused(error))
    }

    pub fn lint(&self, runner: Option<&RunnerView>, recorded: Option<&Outputs>) -> Vec<Finding> {
        RunnerView::lint(runner, &self.text, recorded)
    }

    /// Prints the findings, and fails if one is an error.
    pub fn require_no_errors(&self, findings: &[Finding]) -> Result<(), Failure> {
        findings.iter().for_each(|finding| output::note(&format!("{}:{finding}", self.label)));
        match findings.iter().filter(|finding| finding.is_error()).count() {
            0 => Ok(()),
            errors => {
                Err(self
                    .refusal(&format!("not started: {}", words::count(errors, "error")), findings))
            }
        }
    }
}

fn robots_of(runner: &RunnerView) -> BTreeSet<&str> {
    runner.record.robots().map(|robot| robot.robot_id.as_str()).collect()
}

/// Whether two runners serve the same agent, as `NAME` and `NAME-2` do when it is open in two
/// windows. They must be of the same kind and have the same robots.
fn serve_same_agent(one: &RunnerView, other: &RunnerView) -> bool {
    let stem = |runner: &RunnerView| {
        runner.name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('-').to_owned()
    };
    (stem(one), one.traits(), robots_of(one)) == (stem(other), other.traits(), robots_of(other))
}

/// Picks the runner that has the mission's robots. Fails if unrelated runners would both do.
pub fn choose_runner<'a>(client: &'a Client, mission: &Mission) -> Result<&'a RunnerView, Failure> {
    let planned = mission.planned_robots().flatten();
    let wanted: BTreeSet<_> = planned.filter(|robot| !robot.contains("{{")).collect();
    if wanted.is_empty() {
        client.require_all()?;
    }
    let mut runners: Vec<_> = client.synced().filter(|runner| !runner.has_exited()).collect();
    // A filter that no runner passes is skipped, so that the linter or the runner can give the
    // exact reason why the mission cannot run.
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
    match runners.first() {
        Some(first) if runners.iter().all(|other| serve_same_agent(first, other)) => Ok(first),
        Some(_) if has_robots => {
            let names = runners.iter().map(|runner| &runner.name).join(", ");
            let advice = format!("several runners could run it ({names}); pick one with --runner");
            Err(Failure::Usage(advice))
        }
        _ => {
            let has =
                |r: &&RunnerView| format!("{} has {}", r.name, robots_of(r).iter().join(", "));
            let found = output::brief(&runners.iter().map(has).join("; "));
            let wanted = wanted.iter().join(", ");
            Err(client.not_found(&format!("no one runner has the robots {wanted}: {found}")))
        }
    }
}
