//! Whether the hook takes hold under a Node.js.

use std::io;

use super::{Diagnosis, Verdict};
use crate::sources::attach::probe::{self, Loading};

pub async fn examine(program: &str, loading: Loading) -> Diagnosis {
    let (host, needed) = match loading {
        Loading::Import => ("AgenticROS's MCP server and its Gemini CLI", "20.6 or later"),
        Loading::Require => ("OpenClaw's gateway", "24"),
    };
    let install = format!("Run {host} under Node.js {needed}.");
    let version = match probe::node_version(program).await {
        Ok(version) => version,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            // A console needs none, and an agent may have a `PATH` of its own.
            let summary = format!("`{program}` was not found, so the hook was not tried");
            return Verdict::Note.that(summary).then(install, &[]);
        }
        Err(error) => return Verdict::Fix.that(format!("`{program}` could not be run: {error}")),
    };
    let label = format!("Node.js {version} (`{program}`)");
    match probe::hook_takes_hold(program, loading).await {
        Ok(true) => Verdict::Fine.that(format!("{label}: the hook works for {host}")),
        Ok(false) => Verdict::Fix
            .that(format!("{label}: the hook does not work for {host}"))
            .then(format!("{install} If this is one, check NODE_OPTIONS."), &[]),
        Err(error) => Verdict::Fix.that(format!("{label}: the hook could not be tried: {error}")),
    }
}
