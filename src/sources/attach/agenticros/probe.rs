//! Lets `reins doctor` test the hook under a given Node.js, on an empty stand-in for AgenticROS.

use std::{fs, io, process::Stdio, time::Duration};

use tokio::{process::Command, time::timeout};

use super::hook_files::HookFiles;
use crate::config::withhold_tokens;

const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub enum Loading {
    /// The MCP server and the Gemini CLI load AgenticROS this way.
    Import,
    /// OpenClaw loads it this way.
    Require,
}

async fn output(command: &mut Command) -> io::Result<String> {
    withhold_tokens(command);
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = timeout(TIMEOUT, running).await??;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

pub async fn node_version(program: &str) -> io::Result<String> {
    output(Command::new(program).arg("--version").env_remove("NODE_OPTIONS")).await
}

/// Whether the hook wraps the core, and reaches reins.
pub async fn hook_takes_hold(program: &str, loading: Loading) -> io::Result<bool> {
    let (files, listener) = HookFiles::install()?;
    let folder = tempfile::tempdir()?;
    let core = folder.path().join("node_modules/@agenticros/core");
    fs::create_dir_all(&core)?;
    fs::write(core.join("package.json"), r#"{"type":"module","exports":"./index.js"}"#)?;
    fs::write(core.join("index.js"), "")?;
    let server = "import * as core from '@agenticros/core';\nconsole.log(typeof core.runMission);";
    fs::write(folder.path().join("server.mjs"), server)?;
    fs::write(folder.path().join("gateway.cjs"), "require('./server.mjs');")?;
    let script = match loading {
        Loading::Import => "server.mjs",
        Loading::Require => "gateway.cjs",
    };
    let mut node = Command::new(program);
    node.arg(folder.path().join(script)).env("NODE_OPTIONS", files.node_options());
    let wrapped = output(&mut node).await?.ends_with("function");
    Ok(wrapped && timeout(TIMEOUT, listener.accept()).await.is_ok_and(|caller| caller.is_ok()))
}
