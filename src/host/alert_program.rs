//! Runs the policy's `on_alert` program: one run at a time, within its limits of time and rate.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use color_eyre::eyre::{Result, WrapErr, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Serialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};

use super::shared_hub::SharedHub;
use crate::{
    config::withhold_tokens,
    control::{ControlInput, paging::Page},
    policy::AlertProgram,
    protocol::Json,
};

pub const MAX_WAITING: usize = 1_024;
const LISTED_OTHERS: usize = 20;
const KEPT_ERROR_BYTES: u64 = 400;
const MINUTE: Duration = Duration::from_secs(60);

/// Alerts that came while the program could not run go with the next run, so that none waits long.
#[derive(Serialize)]
struct ProgramInput<'a> {
    #[serde(flatten)]
    alert: &'a Page,
    others: &'a [Page],
    others_count: usize,
}

/// Runs until `pages` is closed and empty. The program starts in `folder`.
pub async fn serve(mut pages: mpsc::Receiver<Page>, folder: PathBuf, shared_hub: Arc<SharedHub>) {
    let mut runs = VecDeque::<Instant>::new();
    while let Some(alert) = pages.recv().await {
        let policy = shared_hub.read(|hub| hub.control().policy());
        let Some(program) = policy.alert_program() else { continue };
        while runs.len() >= program.runs_per_minute
            && let Some(oldest) = runs.pop_front()
        {
            sleep_until(oldest + MINUTE).await;
        }
        runs.push_back(Instant::now());
        let others = Vec::from_iter(std::iter::from_fn(|| pages.try_recv().ok()));
        let listed = &others[..others.len().min(LISTED_OTHERS)];
        let input = ProgramInput { alert: &alert, others: listed, others_count: others.len() };
        if let Err(error) = run(&program, &folder, Json::of(&input).text()).await {
            tracing::warn!("the on_alert program failed");
            shared_hub.handle(ControlInput::PageFailed(format!("{error:#}")));
        }
    }
}

async fn run(alert_program: &AlertProgram<'_>, folder: &Path, input: &str) -> Result<()> {
    let AlertProgram { program, arguments, timeout_ms, .. } = *alert_program;
    let path = if program.contains('/') { folder.join(program) } else { program.into() };
    let mut command = Command::new(path);
    withhold_tokens(command.args(arguments).current_dir(folder).process_group(0));
    // Under `attach`, standard output belongs to the agent.
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().wrap_err_with(|| format!("cannot start {program}"))?;
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let (stdin, stderr, mut errors) = (child.stdin.take(), child.stderr.take(), Vec::new());
    // A program need not read its input, and one that it starts may keep its pipes open.
    let talking = async {
        let writing = async { stdin?.write_all(format!("{input}\n").as_bytes()).await.ok() };
        let reading = async {
            let mut kept = stderr?.take(KEPT_ERROR_BYTES);
            kept.read_to_end(&mut errors).await.ok()?;
            tokio::io::copy(&mut kept.into_inner(), &mut tokio::io::sink()).await.ok()
        };
        tokio::join!(writing, reading);
        std::future::pending().await
    };
    let ending = async {
        tokio::select! {
            biased;
            never = talking => never,
            status = child.wait() => status,
        }
    };
    let Ok(status) = timeout(Duration::from_millis(timeout_ms), ending).await else {
        group.map(|leader| kill_process_group(leader, Signal::KILL));
        bail!("{program} had not ended after {} s, and was killed", timeout_ms as f64 / 1e3);
    };
    match (status?, String::from_utf8_lossy(&errors).trim()) {
        (status, _) if status.success() => Ok(()),
        (status, "") => bail!("{program} ended with {status}"),
        (status, errors) => bail!("{program} ended with {status}: {errors}"),
    }
}
