//! Checks that reins's hook loads and works under a given Node.js.

use std::io;

use super::{Diagnosis, Fix, Grade, Note};
use crate::sources::attach::probe::{self, Loading};

pub async fn examine(program: &str, loading: Loading) -> Diagnosis {
    let (subject, needed) = match loading {
        Loading::Import => ("AgenticROS's MCP server and its Gemini CLI", "20.6 or later"),
        Loading::Require => ("OpenClaw's gateway", "24"),
    };
    let install = format!("Run {subject} under Node.js {needed}.");
    let version = match probe::node_version(program).await {
        Ok(version) => version,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            // Only a note, as a console needs no Node.js, and an agent may have another `PATH`.
            let summary = format!("`{program}` was not found, so the hook was not tried");
            return Note.report(summary).advise(install, &[]);
        }
        Err(error) => return Fix.report(format!("`{program}` could not be run: {error}")),
    };
    let label = format!("Node.js {version} (`{program}`)");
    match probe::hook_takes_hold(program, loading).await {
        Ok(true) => Grade::Ok.report(format!("{label}: the hook works for {subject}")),
        Ok(false) => Fix
            .report(format!("{label}: the hook does not work for {subject}"))
            .advise(format!("{install} If this is one, check NODE_OPTIONS."), &[]),
        Err(error) => Fix.report(format!("{label}: the hook could not be tried: {error}")),
    }
}
