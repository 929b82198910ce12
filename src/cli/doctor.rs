//! `reins doctor`: runs [`crate::doctor`], checks the runners, and prints the results.

use std::{ffi::OsString, io};

use clap::{
    CommandFactory,
    error::{ContextKind, ErrorKind},
};

use super::{
    Cli, Failure, command_order, console,
    doctor_fix::Fixer,
    headless::{CommonFlags, client::Client, output},
    ros::{self, RosOptions},
    runners,
};
use crate::{
    clock::Now,
    doctor::{self, Diagnosis, Fix, Grade, Note, Setup},
    home::Home,
    ros::Endpoint,
};

/// Where ros-mcp itself looks for rosbridge.
const DEFAULT_ROSBRIDGE: &str = "ws://127.0.0.1:9090";

#[derive(clap::Args)]
#[command(mut_group("RosOptions", |group| group.requires("ros")))]
pub struct Arguments {
    /// Put agents' robot servers under reins. This shows each change, asks first, and keeps a backup of the file
    #[arg(long)]
    fix: bool,
    /// With --fix, make every change without asking
    #[arg(long, short, requires = "fix")]
    yes: bool,
    /// Treat the MCP server with this name as a robot's, although nothing suggests that it is. Give the flag once for each server
    #[arg(long, value_name = "NAME")]
    server: Vec<String>,
    /// Also test a robot link to ws://HOST:PORT, wss://HOST:PORT or dds. The test only listens, and moves nothing. An entry for ros-mcp is given this rosbridge
    #[arg(long, value_name = "URL")]
    ros: Option<Endpoint>,
    /// Look for these robots on that link, written as for `serve --ros`
    #[arg(long, value_name = "IDS", requires = "ros")]
    robots: Option<String>,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten, next_help_heading = ros::HEADING)]
    ros_options: RosOptions,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { fix, yes, server, ros, robots, common, ros_options } = arguments;
    let rosbridge = match &ros {
        Some(Endpoint::Rosbridge(url)) => url.to_string().trim_end_matches('/').to_owned(),
        _ => DEFAULT_ROSBRIDGE.into(),
    };
    let is_relay_given = matches!(ros, Some(Endpoint::Rosbridge(_)));
    let mut relay_flags = vec!["--ros".into(), rosbridge];
    relay_flags.extend(robots.iter().flat_map(|ids| ["--robots".into(), ids.clone()]));
    let link = ros.map(|endpoint| ros::LinkFlags { endpoint, robots, options: ros_options });
    let link = link.map(|link| link.resolve(&[])).transpose()?;
    let setup = Setup {
        home: std::env::home_dir().ok_or(io::Error::other("there is no home folder: set HOME"))?,
        working: std::env::current_dir()?,
        reins: std::env::current_exe()?.to_string_lossy().into_owned(),
        servers: server,
        relay_flags,
        is_relay_given,
        check_attach,
    };
    let mut findings = doctor::examine(&setup).await;
    let changes = if fix { Fixer { yes, json: common.json }.fix(&findings)? } else { 0 };
    if changes > 0 {
        findings = doctor::examine(&setup).await;
    }
    let fixable = findings.iter().filter(|finding| finding.change.is_some()).count();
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
    match findings.iter().filter(|finding| finding.verdict == Fix).count() {
        0 => Ok(()),
        count if unreached => {
            Err(Failure::Unreachable(format!("{count} to fix, with a runner out of reach")))
        }
        count if changes > 0 => Err(Failure::Refused(format!("{count} still to fix"))),
        count if fix || fixable == 0 => {
            Err(Failure::Refused(format!("{count} to fix; nothing was changed")))
        }
        count => Err(Failure::Refused(format!(
            "{count} to fix; nothing was changed, but `reins doctor --fix` can fix {fixable}"
        ))),
    }
}

/// Parses `attach` and its flags as reins would. An error names a flag, but never quotes a value.
fn check_attach(flags: &[String]) -> Result<(), String> {
    let words = ["reins"].into_iter().chain(flags.iter().map(String::as_str)).chain(["--", "CMD"]);
    let words = command_order::command_first(&Cli::command(), words.map(OsString::from).collect());
    let error = match Cli::command().try_get_matches_from(words) {
        Ok(matches) if matches.subcommand_name() == Some("attach") => return Ok(()),
        Err(error) if flags.iter().any(|word| word == "attach") => error,
        _ => return Err("an agent's server needs `reins attach -- CMD`".into()),
    };
    // The agent or the shell fills in a variable, so its value cannot be judged here.
    if error.kind() == ErrorKind::ValueValidation && flags.iter().any(|word| word.contains('$')) {
        return Ok(());
    }
    let argument = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let flag = argument.split([' ', '=']).next().filter(|flag| flag.starts_with("--"));
    let cause = error.kind().as_str().unwrap_or("it would only print its help");
    Err(flag.map_or(cause.into(), |flag| format!("{cause} ({flag})")))
}

/// Says where each local runner's log is. Runners that have exited are included, since theirs are
/// often the logs that are wanted.
fn locate_logs(home: &Home) -> impl Iterator<Item = Diagnosis> {
    home.known_runners().into_iter().filter_map(|name| {
        let path = home.log_file(&name);
        let summary = format!("the diagnostic log of runner {name} is {}", path.display());
        path.exists().then(|| Note.report(summary))
    })
}

/// Checks the configured theme and keys, which no other command except the console reads.
fn examine_console() -> Option<Diagnosis> {
    let failure =
        console::ConsoleFlags::default().settings(&runners::configuration().ok()?).err()?;
    Some(Fix.report(format!("the console will not open: {failure}")))
}

/// Adds findings about each runner and its robots. Returns true if a runner could not be reached.
async fn examine_runners(common: &CommonFlags, findings: &mut Vec<Diagnosis>) -> bool {
    let mut client = match Client::dial(common, crate::link::SyncDetail::Abridged) {
        Ok(client) => client,
        Err(failure) => {
            findings.push(Fix.report(format!("no runner was checked: {failure}")));
            return matches!(failure, Failure::Unreachable(_));
        }
    };
    client.await_full_state().await;
    if client.names().next().is_none() {
        findings.push(Note.report("no runner is running here, and none is configured"));
    }
    findings.extend(client.synced().map(|runner| {
        let name = &runner.name;
        let fault = runner.record.condition().filter(|_| runner.is_unsupervised());
        match fault.map(|condition| condition.detail.as_deref().unwrap_or("it gives no cause")) {
            Some(cause) => Fix.report(format!("runner {name} is NOT SUPERVISED: {cause}")),
            None if let Some(fault) = runner.disk_fault() => {
                Fix.report(format!("runner {name}: {fault}"))
            }
            None if let Some(fault) = runner.site_fault() => {
                Fix.report(format!("runner {name} {fault}"))
            }
            None => Grade::Ok.report(format!("runner {name} answers")),
        }
    }));
    for runner in client.synced() {
        for mut finding in runner.record.robots().filter_map(doctor::link::examine_link) {
            finding.summary = format!("runner {}, {}", runner.name, finding.summary);
            findings.push(finding);
        }
    }
    let silent = client.names().filter(|name| client.seen(name).is_none());
    let causes: Vec<String> = silent.filter_map(|name| client.why_silent(name)).collect();
    findings.extend(causes.iter().map(|cause| Fix.report(format!("runner {cause}"))));
    client.add_dead_runners().await;
    findings.extend(client.fleet.exit_warnings(Now::read()).map(|warning| Fix.report(warning)));
    !causes.is_empty()
}

fn print(finding: &Diagnosis) -> Result<(), Failure> {
    let word = match finding.verdict {
        Grade::Ok => "ok",
        Note => "note",
        Fix => "FIX",
    };
    output::line(&format!("{word:<6}{}", finding.summary))?;
    finding.remedy.iter().try_for_each(|line| output::line(&format!("      {line}")).map(drop))
}
