//! Prints a report as plain tables or as Markdown.

use itertools::Itertools;

use super::{Failure, Handover, output};
use crate::{
    fleet::words::{self, duration, percent, sparkline},
    protocol::Millis,
    report::Report,
};

/// A table lists at most this many robots or causes. `--json` has them all.
const MAX_ROWS: usize = 20;
const MAX_GAPS: usize = 3;

fn time(wall_ms: Millis) -> String {
    output::local_time(wall_ms, "%F %T")
}

/// Keeps text from an agent or a robot from becoming a link, HTML or another cell.
fn escaped(text: &str) -> String {
    let escape = |letter: char| {
        r"\`*_[]<>|&~#$@".contains(letter).then_some('\\').into_iter().chain([letter])
    };
    text.chars().flat_map(escape).collect()
}

struct Printer {
    is_markdown: bool,
}

impl Printer {
    fn paragraph(&self, text: &str) -> Result<(), Failure> {
        if self.is_markdown {
            output::line("")?;
        }
        output::line(&if self.is_markdown { escaped(text) } else { text.into() }).map(drop)
    }

    fn table<const N: usize>(
        &self,
        title: &str,
        header: [&str; N],
        most: usize,
        mut rows: impl ExactSizeIterator<Item = [String; N]>,
    ) -> Result<(), Failure> {
        let listed = Vec::from_iter(rows.by_ref().take(most));
        if listed.is_empty() {
            return Ok(());
        }
        output::line("")?;
        if self.is_markdown {
            let rows = listed.iter().map(|row| row.iter().map(|cell| escaped(cell)).join(" | "));
            let table = [header.join(" | "), ["---"; N].join(" | ")].into_iter().chain(rows);
            let table = table.map(|row| format!("| {row} |"));
            for line in [format!("## {title}"), String::new()].into_iter().chain(table) {
                output::line(&line)?;
            }
        } else {
            output::line(title)?;
            output::table(header.map(str::to_uppercase).each_ref().map(String::as_str), listed)?;
        }
        match rows.len() {
            0 => Ok(()),
            more => self.paragraph(&format!("And {more} more, which --json lists.")),
        }
    }
}

pub fn print(Handover { report, open }: &Handover, is_markdown: bool) -> Result<(), Failure> {
    let Report {
        from, to, gaps, causes, robots, capabilities, objectives, agents, commands, ..
    } = report;
    let out = Printer { is_markdown };
    let mark = if is_markdown { "# " } else { "" };
    output::line(&format!("{mark}Report from {} to {}", time(*from), time(*to)))?;
    out.paragraph(&report.summary())?;
    for gap in gaps.iter().take(MAX_GAPS) {
        out.paragraph(&gap.words(&time(gap.complete_from)))?;
    }
    if let more @ 1.. = gaps.len().saturating_sub(MAX_GAPS) {
        out.paragraph(&format!("The same holds for {more} more, which --json lists."))?;
    }

    let open = open.as_deref().unwrap_or_default().iter();
    let rows = open.map(|it| [it.kind.into(), it.text.clone()]);
    out.table("Still open", ["Kind", "What"], usize::MAX, rows)?;
    let rows = causes.iter().map(|it| {
        [
            it.failures.to_string(),
            sparkline(&it.trend),
            it.cause.clone(),
            words::list(it.robots.iter(), 3),
        ]
    });
    out.table("Failures by cause", ["Failures", "Trend", "Cause", "Robots"], MAX_ROWS, rows)?;
    let rows = robots[..robots.partition_point(|it| it.counts.failures > 0)].iter().map(|it| {
        let [failures, steps] =
            [it.counts.failures, it.counts.steps].map(|count| count.to_string());
        [
            it.robot_id.clone(),
            failures,
            steps,
            sparkline(&it.counts.trend),
            it.cause.clone().unwrap_or_default(),
        ]
    });
    out.table(
        "Failures by robot",
        ["Robot", "Failures", "Steps", "Trend", "Commonest cause"],
        MAX_ROWS,
        rows,
    )?;
    let rows = capabilities.iter().map(|it| {
        let (steps, success) =
            (it.counts.steps, percent(it.counts.steps - it.counts.failures, it.counts.steps));
        let [median, slow] =
            [it.median_ms, it.p95_ms].map(|ms| ms.map_or("-".into(), |ms| duration(ms.into())));
        [
            it.capability.clone(),
            steps.to_string(),
            success,
            median,
            slow,
            sparkline(&it.counts.trend),
        ]
    });
    let header = ["Capability", "Steps", "Success", "Median", "95% within", "Failures"];
    out.table("Capabilities", header, usize::MAX, rows)?;
    let rows = objectives
        .iter()
        .map(|it| [it.rounds.to_string(), it.objective.clone(), it.objective_id.clone()]);
    out.table("Rounds", ["Rounds", "Objective", "Id"], MAX_ROWS, rows)?;
    let rows = agents.iter().map(|it| {
        [words::cost(it.cost_millicents), words::tokens(it.tokens), it.session_id.clone()]
    });
    out.table("Cost", ["Cost", "Tokens", "Agent"], MAX_ROWS, rows)?;
    let rows = commands.iter().map(|it| {
        [
            time(it.at),
            crate::protocol::signature(&it.by, it.verified).into(),
            it.text.clone(),
            it.reason.clone().unwrap_or_default(),
        ]
    });
    out.table("Who did what", ["Time", "Who", "What", "Why"], usize::MAX, rows)
}
