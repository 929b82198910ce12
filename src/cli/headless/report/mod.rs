//! `reins report`: what happened over a period, from running runners or from a file.

mod tables;

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use super::{CommonFlags, Failure, client::Client, output};
use crate::{
    cli::{input, since::Since},
    clock::Now,
    fleet::Attention,
    link::SyncDetail,
    protocol::Millis,
    report::{Report, Tally},
};

const SHIFT_MS: Millis = 8 * 3_600_000;
/// A row takes 16 to 24 bytes.
const MAX_ROWS: usize = 20_000_000;

#[derive(Args)]
pub struct Arguments {
    /// Report on this recording, local runner's journal, or other system's log [default: the running runners]
    #[arg(conflicts_with = "runners")]
    path: Option<PathBuf>,
    /// Begin this long ago, such as 90m, or at this time, such as 06:00. In a file, count back from its end [default: 8h, or all of a file]
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    since: Option<Since>,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    common: CommonFlags,
}

/// An item of the inbox that nobody has acknowledged.
#[derive(Serialize)]
struct OpenItem {
    kind: &'static str,
    text: String,
    count: usize,
    robots: Vec<String>,
    at: Option<Millis>,
}

#[derive(Serialize)]
struct Handover {
    #[serde(flatten)]
    report: Report,
    /// It is `None` for a file, which cannot say what is open now.
    open: Option<Vec<OpenItem>>,
}

pub async fn run(Arguments { path, since, markdown, common }: Arguments) -> Result<(), Failure> {
    let print = |handover: &Handover| match common.json {
        true => output::json(handover).map(drop),
        false => tables::print(handover, markdown),
    };
    if let Some(path) = path {
        return print(&Handover { report: of_file(&path, since)?, open: None });
    }
    let now = Now::read().wall_ms;
    let from = since.map_or(now - SHIFT_MS, |since| since.before(now));
    let client = Client::dial(&common, SyncDetail::Abridged)?;
    let mut client = client.with_tally(Tally::keeping(MAX_ROWS)).loaded().await?;
    client.load_back_to(from).await;
    let open = |Attention { concern, text, count, robots, wall_ms, .. }| OpenItem {
        kind: concern.word(),
        text,
        count,
        robots,
        at: wall_ms,
    };
    let now = Now::read();
    let open = Some(client.fleet.attention(now).into_iter().map(open).collect());
    print(&Handover { report: Report::of(&client.tally, from..now.wall_ms), open })?;
    client.require_all()
}

fn of_file(path: &Path, since: Option<Since>) -> Result<Report, Failure> {
    let mut recording = input::read_sorted(path)?;
    recording.warnings.iter().for_each(|warning| output::note(warning));
    let mut tally = Tally::keeping(MAX_ROWS);
    let mut latest = None;
    for event in recording.events() {
        let (runner, event) = event.map_err(|error| input::unreadable(path, error))?;
        tally.add_next(&runner, &event);
        latest = latest.max(Some(event.at));
    }
    recording.unreadable_warning().inspect(|warning| output::note(warning));
    let end = latest.unwrap_or_default();
    let mut report =
        Report::of(&tally, since.as_ref().map_or(Millis::MIN, |it| it.before(end))..end);
    report.gaps.retain(|gap| since.is_some() || !gap.is_first_event);
    Ok(report)
}
