//! `reins doctor`.

use std::{io, process::ExitCode};

use super::{
    Failure, console,
    headless::{Common, client::Client, output},
    ros::{self, RosOptions},
    runners,
};
use crate::{
    doctor::{self, Diagnosis, Places, Verdict},
    home::Home,
    ros::Endpoint,
};

#[derive(clap::Args)]
#[command(mut_group("RosOptions", |group| group.requires("ros")))]
pub struct Arguments {
    /// Also try a link to ROS 2 robots, which only listens: ws://HOST:PORT, wss://HOST:PORT or dds
    #[arg(long, value_name = "URL")]
    ros: Option<Endpoint>,
    /// The robots to look for there, as for `serve --ros`
    #[arg(long, value_name = "IDS", requires = "ros")]
    robots: Option<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten, next_help_heading = ros::HEADING)]
    ros_options: RosOptions,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { ros, robots, common, ros_options } = arguments;
    let link = ros.map(|endpoint| ros::Link { endpoint, robots, options: ros_options });
    let link = link.map(|link| link.resolve(&[])).transpose()?;
    let places = Places {
        home: std::env::home_dir().ok_or(io::Error::other("there is no home folder: set HOME"))?,
        working: std::env::current_dir()?,
        reins: std::env::current_exe()?.to_string_lossy().into_owned(),
    };
    let mut findings = doctor::examine(&places).await;
    findings.extend(examine_console());
    let unreached = examine_runners(&common, &mut findings).await;
    findings.extend(locate_logs(&Home::locate()?));
    if let Some((settings, specs)) = link {
        findings.extend(doctor::link::try_link(settings, specs).await);
    }
    if common.json {
        output::json(&findings)?;
    } else {
        findings.iter().try_for_each(print)?;
    }
    match findings.iter().filter(|finding| finding.verdict == Verdict::Fix).count() {
        0 => Ok(ExitCode::SUCCESS),
        count if unreached => {
            Err(Failure::Unreachable(format!("{count} to fix, with a runner out of reach")))
        }
        count => Err(Failure::Refused(format!("{count} to fix; nothing was changed"))),
    }
}

/// Includes runners that have exited, whose logs are often the ones wanted.
fn locate_logs(home: &Home) -> impl Iterator<Item = Diagnosis> {
    home.known_runners().into_iter().filter_map(|name| {
        let path = home.log_file(&name);
        let summary = format!("the diagnostic log of runner {name} is {}", path.display());
        path.exists().then(|| Verdict::Note.that(summary))
    })
}

/// Only the console reads the theme and the keys, so no other command would find a mistake in them.
fn examine_console() -> Option<Diagnosis> {
    match console::Options::default().settings(&runners::configuration().ok()?) {
        Err(Failure::Usage(cause)) => {
            Some(Verdict::Fix.that(format!("the console will not open: {cause}")))
        }
        _ => None,
    }
}

/// Returns whether one could not be reached.
async fn examine_runners(common: &Common, findings: &mut Vec<Diagnosis>) -> bool {
    let mut client = match Client::dial(common, crate::link::SyncDetail::Abridged) {
        Ok(client) => client,
        Err(failure) => {
            let unreached = matches!(failure, Failure::Unreachable(_));
            let cause = failure.into_cause();
            findings.push(Verdict::Fix.that(format!("no runner was checked: {cause}")));
            return unreached;
        }
    };
    client.settle().await;
    if client.names().next().is_none() {
        findings.push(Verdict::Note.that("no runner is running here, and none is configured"));
    }
    findings.extend(client.synced().map(|runner| {
        let name = &runner.name;
        let fault = runner.record.condition().filter(|_| runner.is_unsupervised());
        match fault.map(|condition| condition.detail.as_deref().unwrap_or("it gives no cause")) {
            Some(cause) => Verdict::Fix.that(format!("runner {name} is NOT SUPERVISED: {cause}")),
            None if let Some(fault) = runner.disk_fault() => {
                Verdict::Fix.that(format!("runner {name}: {fault}"))
            }
            None => Verdict::Fine.that(format!("runner {name} answers")),
        }
    }));
    for runner in client.synced() {
        let links = runner.record.robots().filter_map(doctor::link::examine_link);
        findings.extend(links.map(|it| Diagnosis {
            summary: format!("runner {}, {}", runner.name, it.summary),
            ..it
        }));
    }
    let silent = client.names().filter(|name| client.seen(name).is_none());
    let causes: Vec<String> = silent.filter_map(|name| client.silence(name)).collect();
    findings.extend(causes.iter().map(|cause| Verdict::Fix.that(format!("runner {cause}"))));
    !causes.is_empty()
}

fn print(finding: &Diagnosis) -> Result<(), Failure> {
    let word = match finding.verdict {
        Verdict::Fine => "ok",
        Verdict::Note => "note",
        Verdict::Fix => "FIX",
    };
    output::line(&format!("{word:<6}{}", finding.summary))?;
    finding.remedy.iter().try_for_each(|line| output::line(&format!("      {line}")).map(drop))
}
