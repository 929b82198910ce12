//! `reins check` on a policy file.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use serde_json::json;

use super::{CommonFlags, Failure, client::Client, output};
use crate::{
    cli::file,
    draft,
    link::SyncDetail,
    policy::{Policy, PolicyError},
};

pub fn read(path: &Path) -> Result<Result<Policy, PolicyError>, Failure> {
    Ok(Policy::parse(&file::read_text(path)?))
}

pub async fn run(path: &Path, common: &CommonFlags) -> Result<(), Failure> {
    let (label, parsed) = (file::label(path), read(path)?);
    let warnings = match &parsed {
        Ok(policy) => {
            let program = missing_program(policy, path);
            Vec::from_iter(unknown_names(policy, common).await?.into_iter().chain(program))
        }
        Err(_) => Vec::new(),
    };
    if common.json {
        let finding = |severity, line: Option<usize>, message: &str| json!({"severity": severity, "kind": "policy", "line": line, "message": message});
        let error = parsed.as_ref().err().map(|it| finding("error", Some(it.line), &it.message));
        let warnings = warnings.iter().map(|message| finding("warning", None, message));
        let findings = Vec::from_iter(error.into_iter().chain(warnings));
        output::json(&json!({"ok": parsed.is_ok(), "findings": findings}))?;
    } else {
        for warning in warnings {
            output::line(&format!("{label}: warning: {warning}"))?;
        }
        output::line(&match &parsed {
            Ok(policy) if policy.dry_run => {
                format!("{label}: no errors; it is a dry run, and enforces nothing")
            }
            Ok(_) => format!("{label}: no errors"),
            Err(PolicyError { line, message }) => format!("{label}:{line}: error: {message}"),
        })?;
    }
    parsed.map(drop).map_err(|_| Failure::Refused(format!("{label} has an error")))
}

/// Nobody may be watching when `on_alert` first runs, so a program that cannot start is found now.
fn missing_program(policy: &Policy, file: &Path) -> Option<String> {
    let program = policy.alert_program()?.program;
    let folders = match program.contains('/') {
        true => vec![file.parent()?.into()],
        false => Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH")?)),
    };
    let can_run = |path: PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let hint = if program.contains(' ') { "; give each argument as its own string" } else { "" };
    (!folders.into_iter().any(|folder| can_run(folder.join(program))))
        .then(|| format!("on_alert: there is no program `{program}` that can run here{hint}"))
}

/// Checks the policy's names against all that the running runners have between them.
async fn unknown_names(policy: &Policy, common: &CommonFlags) -> Result<Vec<String>, Failure> {
    let mut client = Client::dial(common, SyncDetail::Abridged)?;
    client.await_full_state().await;
    if client.is_explicit {
        client.require_all()?;
    }
    let robots = Vec::from_iter(client.fleet.robot_ids().into_iter().map(String::from));
    let listed = client.synced().filter_map(|runner| runner.record.capabilities());
    let capabilities = Vec::from_iter(listed.flatten().cloned());
    let robots = Some(&robots[..]).filter(|all| !all.is_empty());
    let capabilities = Some(&capabilities[..]).filter(|all| !all.is_empty());
    Ok(draft::policy_warnings(policy, robots, capabilities))
}
