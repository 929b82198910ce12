//! OpenClaw's gateway, which systemd or launchd starts, or a person.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use super::{Diagnosis, Places, Verdict, files, node, servers::under_reins, words};
use crate::sources::attach::probe::Loading;

const AGENT: &str = "OpenClaw";
const DROP_IN: &str = "reins.conf";
const WRAPPER: &str = ".openclaw/under-reins";

pub async fn examine(places: &Places) -> Vec<Diagnosis> {
    let configuration = places.moved("OPENCLAW_CONFIG", ".openclaw/openclaw.json");
    match files::read(AGENT, &configuration) {
        Ok(Some(text)) if text.contains("agenticros") => {}
        Ok(_) => return Vec::new(),
        Err(unchecked) => return vec![unchecked],
    }
    let units = places.moved("XDG_CONFIG_HOME", ".config").join("systemd/user");
    let units = files::named(&units, "openclaw-gateway", ".service");
    let job = places.home.join("Library/LaunchAgents/ai.openclaw.gateway.plist");
    let (mut findings, mut nodes) = (Vec::new(), IndexSet::new());
    for unit in &units {
        match Service::read(unit) {
            Ok(service) => {
                findings.push(service.judge(places));
                nodes.insert(service.node().to_owned());
            }
            Err(unchecked) => findings.push(unchecked),
        }
    }
    if job.exists() {
        findings.push(launchd(&job, places).unwrap_or_else(|unchecked| unchecked));
    }
    if findings.is_empty() {
        let summary = format!("{AGENT} has the AgenticROS plugin, and no user service to check");
        let command = "reins attach --no-mcp -- openclaw gateway".into();
        findings.push(Verdict::Note.that(summary).then("Start its gateway as:", &[command]));
    }
    if nodes.is_empty() {
        nodes.insert("node".into());
    }
    for program in &nodes {
        findings.push(node::examine(program, Loading::Require).await);
    }
    findings
}

/// The last `ExecStart` of a unit or a drop-in. An empty one clears those before it.
fn exec_start(text: &str) -> Option<String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let joined = lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    let mut settings = joined.lines().filter_map(|line| line.split_once('='));
    settings.rfind(|(key, _)| key.trim() == "ExecStart").map(|(_, value)| value.trim().into())
}

/// A systemd unit, with its drop-ins applied.
struct Service<'a> {
    unit: &'a Path,
    /// Where a new `ExecStart` would have its way.
    drop_in: PathBuf,
    /// The characters ahead of the command that change how systemd runs it.
    modifiers: String,
    command: Vec<String>,
}

impl<'a> Service<'a> {
    fn read(unit: &'a Path) -> Result<Self, Diagnosis> {
        let folder = unit.with_added_extension("d");
        let (mut line, mut drop_in) = (String::new(), folder.join(DROP_IN));
        for path in [unit.to_owned()].into_iter().chain(files::named(&folder, "", ".conf")) {
            let Some(own) = files::read(AGENT, &path)?.as_deref().and_then(exec_start) else {
                continue;
            };
            line = own;
            // Of two drop-ins, the one whose name sorts last has its way.
            if path != unit {
                drop_in = drop_in.max(path);
            }
        }
        let bare = line.trim_start_matches(['-', '+', '!', ':']);
        let command = shlex::split(bare).filter(|command| !command.is_empty());
        let command = command
            .ok_or_else(|| files::unchecked(AGENT, unit, "it has no ExecStart that can be read"))?;
        Ok(Self { unit, drop_in, modifiers: line[..line.len() - bare.len()].into(), command })
    }

    /// OpenClaw pins its own Node.js, which need not be the one on the `PATH`.
    fn node(&self) -> &str {
        let shown = words::shown(&self.command);
        let pinned = |word: &&String| word.starts_with('/') && word.ends_with("/node");
        let mut candidates = self.command.iter().filter(pinned);
        candidates.find(|word| shown.contains(word)).map_or("node", String::as_str)
    }

    fn judge(&self, places: &Places) -> Diagnosis {
        let Self { unit, drop_in, modifiers, command } = self;
        let label = format!("{AGENT}: {}", unit.display());
        if let Some(reins) = words::reins_in(command) {
            return match command.iter().any(|word| word.contains("--no-mcp")) {
                true => under_reins(&label, &reins, places),
                false => Verdict::Fix.that(format!("{label} needs --no-mcp after `reins attach`")),
            };
        }
        if is_wrapper(Path::new(&command[0]), places) {
            return Verdict::Fine.that(format!("{label} is under reins"));
        }
        let quoted = |word: &String| match word.contains([' ', '"', '\'', '\\']) {
            true => Value::from(word.as_str()).to_string(),
            false => word.clone(),
        };
        let reins = quoted(&places.reins.replace('%', "%%"));
        let shown = words::shown(command).iter().map(quoted).collect::<Vec<_>>().join(" ");
        let lines = [
            "[Service]".into(),
            "ExecStart=".into(),
            format!("ExecStart={modifiers}{reins} attach --no-mcp -- {shown}"),
            // SIGTERM then goes to reins alone, which stops the robots before it ends the gateway.
            "KillMode=mixed".into(),
        ];
        let name = for_shell(&unit.file_name().unwrap_or_default().to_string_lossy());
        let restart = format!("systemctl --user daemon-reload && systemctl --user restart {name}");
        Verdict::Fix
            .that(format!("{label} is not under reins"))
            .then(format!("Add this to {}{}:", drop_in.display(), words::caveat(command)), &lines)
            .then("Then run:", &[restart])
    }
}

/// OpenClaw rewrites its launchd job, and keeps only a wrapper that it was told of.
fn launchd(job: &Path, places: &Places) -> Result<Diagnosis, Diagnosis> {
    let text = files::read(AGENT, job)?.unwrap_or_default();
    let (label, wrapper) = (format!("{AGENT}: {}", job.display()), places.home.join(WRAPPER));
    if text.contains("--no-mcp") || (text.contains(WRAPPER) && is_wrapper(&wrapper, places)) {
        return Ok(Verdict::Fine.that(format!("{label} is under reins")));
    }
    let script = [
        "#!/bin/sh".into(),
        format!("exec {} attach --no-mcp -- openclaw \"$@\"", for_shell(&places.reins)),
    ];
    let path = for_shell(&wrapper.to_string_lossy());
    let install = format!("chmod +x {path} && openclaw gateway install --wrapper {path} --force");
    Ok(Verdict::Fix
        .that(format!("{label} is not under reins"))
        .then(format!("Put this in {}:", wrapper.display()), &script)
        .then("Then run:", &[install, "openclaw gateway restart".into()]))
}

fn is_wrapper(program: &Path, places: &Places) -> bool {
    program == places.home.join(WRAPPER)
        && matches!(files::read(AGENT, program), Ok(Some(text)) if text.contains("attach --no-mcp"))
}

fn for_shell(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
