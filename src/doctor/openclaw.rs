//! Checks that OpenClaw's gateway runs under reins, whether systemd, launchd or a person starts it.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    Diagnosis, Fix, Grade, Note, Setup,
    change::{Change, Content},
    command_line::{redacted, redaction_note},
    files,
    launch::{self, Attached},
    node, servers,
};
use crate::sources::attach::probe::Loading;

const AGENT: &str = "OpenClaw";
const DROP_IN: &str = "reins.conf";
const WRAPPER: &str = ".openclaw/under-reins";

pub async fn examine(setup: &Setup) -> Vec<Diagnosis> {
    // A file that cannot be read has been reported already, with the other agents' files.
    let has_plugin = |path: &PathBuf| matches!(files::read(AGENT, path), Ok(Some(text)) if text.contains("agenticros"));
    if !setup.openclaw_configs().iter().any(has_plugin) {
        return Vec::new();
    }
    let units = setup.env_or_home("XDG_CONFIG_HOME", ".config").join("systemd/user");
    let units = files::list_matching(&units, "openclaw-gateway", ".service");
    let job = setup.home.join("Library/LaunchAgents/ai.openclaw.gateway.plist");
    let (mut findings, mut nodes) = (Vec::new(), IndexSet::new());
    for unit in &units {
        match Service::read(unit) {
            Ok(service) => {
                findings.push(service.diagnose(setup));
                nodes.insert(service.node().to_owned());
            }
            Err(unchecked) => findings.push(unchecked),
        }
    }
    if job.exists() {
        findings.push(launchd(&job, setup).unwrap_or_else(|unchecked| unchecked));
    }
    if findings.is_empty() {
        let summary = format!("{AGENT} has the AgenticROS plugin, and no user service to check");
        let command = "reins attach --no-mcp -- openclaw gateway".into();
        findings.push(Note.report(summary).advise("Start its gateway as:", &[command]));
    }
    if nodes.is_empty() {
        nodes.insert("node".into());
    }
    for program in &nodes {
        findings.push(node::examine(program, Loading::Require).await);
    }
    findings
}

/// The last `ExecStart` in a unit or a drop-in file. An empty one clears those before it.
fn exec_start(text: &str) -> Option<String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let joined = lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    let mut settings = joined.lines().filter_map(|line| line.split_once('='));
    settings.rfind(|(key, _)| key.trim() == "ExecStart").map(|(_, value)| value.trim().into())
}

/// A systemd unit, with its drop-ins applied.
struct Service<'a> {
    unit: &'a Path,
    /// The drop-in file in which a new `ExecStart` would override all the others.
    drop_in: PathBuf,
    /// The prefix of `ExecStart`, such as `-`, that changes how systemd runs the command.
    modifiers: String,
    /// The rest of `ExecStart`, as it was written.
    written: String,
    command: Vec<String>,
}

impl<'a> Service<'a> {
    fn read(unit: &'a Path) -> Result<Self, Diagnosis> {
        let folder = unit.with_added_extension("d");
        let (mut line, mut drop_in) = (String::new(), folder.join(DROP_IN));
        let drop_ins = files::list_matching(&folder, "", ".conf");
        for path in [unit.to_owned()].into_iter().chain(drop_ins) {
            let Some(own) = files::read(AGENT, &path)?.as_deref().and_then(exec_start) else {
                continue;
            };
            line = own;
            // systemd applies drop-ins in order of name, so the last one takes precedence.
            if path != unit {
                drop_in = drop_in.max(path);
            }
        }
        let bare = line.trim_start_matches(['-', '+', '!', ':']);
        let command = shlex::split(bare).filter(|command| !command.is_empty());
        let command = command
            .ok_or_else(|| files::unchecked(AGENT, unit, "it has no ExecStart that can be read"))?;
        Ok(Self {
            unit,
            drop_in,
            modifiers: line[..line.len() - bare.len()].into(),
            written: bare.into(),
            command,
        })
    }

    /// The Node.js that the service runs. OpenClaw may name one that is not on the `PATH`.
    fn node(&self) -> &str {
        let shown = redacted(&self.command);
        let pinned = |word: &&String| word.starts_with('/') && word.ends_with("/node");
        let mut candidates = self.command.iter().filter(pinned);
        candidates.find(|word| shown.contains(word)).map_or("node", String::as_str)
    }

    fn diagnose(&self, setup: &Setup) -> Diagnosis {
        let Self { unit, drop_in, modifiers, written, command } = self;
        let label = format!("{AGENT}: {}", unit.display());
        let commands = launch::simple_commands(command, &setup.home, setup);
        let attached = commands.iter().rev().find_map(|words| Attached::find(words, setup));
        let gateway = attached.as_ref().map(|it| it.server).or(commands.last().map(Vec::as_slice));
        if let Some(cause) = gateway.and_then(launch::hook_obstacle) {
            let summary = format!("{label} cannot be supervised from here: {cause}");
            return Fix.report(summary).advise(servers::HOOK_ADVICE, &[]);
        }
        if let Some(attached) = attached {
            return under_reins(&label, &attached, setup);
        }
        let quoted = |word: &String| match word.contains([' ', '"', '\'', '\\']) {
            true => Value::from(word.as_str()).to_string(),
            false => word.clone(),
        };
        let reins = quoted(&setup.reins.replace('%', "%%"));
        let shown = redacted(command).iter().map(quoted).collect::<Vec<_>>().join(" ");
        let lines = |command: &str| {
            vec![
                "[Service]".into(),
                "ExecStart=".into(),
                format!("ExecStart={modifiers}{reins} attach --no-mcp -- {command}"),
                // SIGTERM then goes to reins alone, which stops the robots before it ends the gateway.
                "KillMode=mixed".into(),
            ]
        };
        let name = for_shell(&unit.file_name().unwrap_or_default().to_string_lossy());
        let restart = format!("systemctl --user daemon-reload && systemctl --user restart {name}");
        let change = Change {
            path: drop_in.clone(),
            diff: lines(&shown).iter().map(|line| format!("+ {line}")).collect(),
            caveat: None,
            next: format!("run `{restart}`"),
            content: Content::Lines(lines(written)),
        };
        let finding = Fix.report(format!("{label} is not under reins"));
        Diagnosis { change: Some(Box::new(change)), ..finding }
            .advise(
                format!("Add this to {}{}:", drop_in.display(), redaction_note(command)),
                &lines(&shown),
            )
            .advise("Then run:", &[restart])
    }
}

fn under_reins(label: &str, attached: &Attached, setup: &Setup) -> Diagnosis {
    let fault = |what: &str| Fix.report(format!("{label} {what}"));
    match servers::bad_arguments(attached, setup) {
        Some(cause) => fault(&cause),
        None if !attached.has_separator => fault(servers::NO_SEPARATOR),
        None if !attached.has_flag("--no-mcp") => fault("needs --no-mcp after `reins attach`"),
        None if servers::is_missing(attached, &setup.home, None, setup) => {
            fault("names a reins that is not there")
                .advise("Change its path to:", std::slice::from_ref(&setup.reins))
        }
        None => Grade::Ok.report(format!("{label} is under reins")),
    }
}

/// Checks the launchd job. OpenClaw overwrites edits to that file, so the advice is to give it a
/// wrapper script, which it keeps.
fn launchd(job: &Path, setup: &Setup) -> Result<Diagnosis, Diagnosis> {
    let text = files::read(AGENT, job)?.unwrap_or_default();
    let (label, wrapper) = (format!("{AGENT}: {}", job.display()), setup.home.join(WRAPPER));
    let strings = text.split("<string>").skip(1).filter_map(|rest| rest.split_once("</string>"));
    let words = Vec::from_iter(strings.map(|(word, _)| word.to_owned()));
    // The job's other strings stand among its arguments, so the command may start at any of them.
    let starts = (0..words.len()).filter(|&at| words[at].contains("reins"));
    let commands = starts.flat_map(|at| launch::simple_commands(&words[at..], &setup.home, setup));
    if let Some(attached) = Vec::from_iter(commands).iter().find_map(|it| Attached::find(it, setup))
    {
        return Ok(under_reins(&label, &attached, setup));
    }
    let script = [
        "#!/bin/sh".into(),
        format!("exec {} attach --no-mcp -- openclaw \"$@\"", for_shell(&setup.reins)),
    ];
    let path = for_shell(&wrapper.to_string_lossy());
    let install = format!("chmod +x {path} && openclaw gateway install --wrapper {path} --force");
    Ok(Fix
        .report(format!("{label} is not under reins"))
        .advise(format!("Put this in {}:", wrapper.display()), &script)
        .advise("Then run:", &[install, "openclaw gateway restart".into()]))
}

fn for_shell(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
