//! The Log view: the commands, alerts and link changes of every runner, newest first.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::{
    console::{
        bindings::CopyKind,
        list::CustomKey,
        navigate,
        prelude::*,
        travel,
        widgets::{heading, row_start, times, visible_rows},
    },
    fleet::{LogEntry, Subject},
    protocol::{BY_POLICY, Target, TargetKind},
    replay::Playhead,
};

const FULL_TEXT_ROWS: usize = 3;
const NEWS_MS: u64 = 10_000;
/// [`news`] searches only this many of the newest entries in each runner's log.
const NEWS_ENTRIES: usize = 200;
const MAX_NAME: usize = 24;
const LISTED_ROBOTS: usize = 30;

/// The kinds of row: an event in a runner's journal, a change of a link's state, and the outcome
/// of a command that no journal has.
const EVENT: &str = "event";
const LINK: &str = "link";
const NOTE: &str = "note";

struct LogRow<'a> {
    wall_ms: Millis,
    runner: &'a str,
    line: LogLine,
}

/// An entry's line, with its mission's or objective's name. The id goes at the end, for the filter.
fn named_line(ui: &UiState, runner: &RunnerView, entry: &LogEntry) -> LogLine {
    let Some(Target { kind, id }) = entry.about() else { return entry.line_with_name(None) };
    let name = match kind {
        TargetKind::Mission => runner.record.mission(&id).map(MissionRun::title),
        TargetKind::Objective => ui.fleet.objective(&id, ui.now).map(|it| &*it.record().objective),
        TargetKind::Approval => runner.record.approvals.get(&id).map(|it| &*it.summary),
        TargetKind::Robot | TargetKind::Other => None,
    };
    let Some(name) = name.filter(|name| *name != id) else { return entry.line_with_name(Some(id)) };
    // A long name would push the operator's name and the outcome off the screen.
    let mut short = String::from_iter(name.chars().take(MAX_NAME));
    short.extend((short.len() < name.len()).then_some(glyph::MORE));
    let LogLine { level, text } = entry.line_with_name(Some(format!("\"{short}\"")));
    LogLine { level, text: format!("{text}{}{id}", glyph::SEPARATOR) }
}

fn log_row<'a>(ui: &'a UiState, row: &Row) -> Option<LogRow<'a>> {
    let Row::Custom(CustomKey { kind, name, number }) = row else { return None };
    Some(match *kind {
        EVENT => {
            let runner = ui.fleet.runner(name)?;
            let entry = runner.record.log.run_from(*number).next()?;
            let wall_ms = times::local(ui, runner, entry.at);
            let mut line = named_line(ui, runner, entry);
            let run = Vec::from_iter(runner.record.log.run_from(*number));
            let robots = Vec::from_iter(run.iter().filter_map(|it| Some(it.about()?.id)).unique());
            match (&entry.value, run.len(), robots.len()) {
                (LogEntry::Stop(_), _, count @ 2..) => {
                    let names = words::list(robots.iter(), LISTED_ROBOTS);
                    line.text = format!("stop sequence sent to {count} robots: {names}");
                }
                (LogEntry::AgentRefused(_), times @ 2.., _) => {
                    line.text = format!("{times} times {}", line.text)
                }
                _ => {}
            }
            LogRow { wall_ms, runner: &runner.name, line }
        }
        LINK => {
            let change = ui.live_fleet().link_changes().rfind(|change| change.number == *number)?;
            let line = LogLine { level: change.level, text: change.text.clone() };
            LogRow { wall_ms: change.wall_ms, runner: &change.runner, line }
        }
        _ => {
            let note = ui.commands.notes.iter().rfind(|note| note.number == *number)?;
            LogRow { wall_ms: note.wall_ms, runner: &note.runner, line: note.line.clone() }
        }
    })
}

/// Whether someone else stopped something, or let it go on. Runs are too frequent to announce.
fn is_news(ui: &UiState, entry: &LogEntry) -> bool {
    let LogEntry::Command(command) = entry else { return false };
    let is_run = |method| {
        matches!(
            method,
            Method::RunMission | Method::CreateObjective | Method::Acknowledge | Method::LeaveNote
        )
    };
    Method::named(&command.method).is_some_and(|method| !is_run(method))
        && matches!(command.answer(), Some(Ok(accepted)) if accepted.changed)
        && !ui.commands.is_own(&command.command_id)
        && command.by != BY_POLICY
}

/// A footer line for the last stop, resume or release by another console or a script, if recent.
pub fn news(ui: &UiState) -> Option<Phrase> {
    let fresh = ui.live_fleet().detailed_runners().filter_map(|runner| {
        let newest = runner.record.log.listed().rev().take(NEWS_ENTRIES);
        let aged = newest.map(|entry| (runner.clock(ui.real_now).abs_diff(entry.at), entry));
        let mut fresh = aged.take_while(|(age_ms, _)| *age_ms < NEWS_MS);
        let (age_ms, entry) = fresh.find(|(_, entry)| is_news(ui, entry))?;
        Some((age_ms, runner, entry))
    });
    let (_, runner, entry) = fresh.min_by_key(|(age_ms, ..)| *age_ms)?;
    let line = named_line(ui, runner, entry);
    Some(phrase(line.level.max(Level::Warning).into(), format!(" elsewhere: {}", line.text)))
}

fn runner_width(ui: &UiState) -> usize {
    ui.fleet.detailed_runners().map(|runner| runner.name.len()).max().unwrap_or(0).clamp(6, 16)
}

fn rest_of(entry: &LogRow, runner_width: usize) -> Phrase {
    let sign = match entry.line.level {
        Level::Info => ' ',
        Level::Warning => glyph::WARNING,
        Level::Alert => glyph::FAILED,
    };
    Phrase::default()
        .column(quiet(entry.runner), runner_width)
        .and(entry.line.level.into(), format!("{sign} {}", entry.line.text))
}

fn skipped(runner: &RunnerView) -> Option<Phrase> {
    let (unknown, unreadable) = (runner.record.unknown, runner.record.unreadable + runner.garbled);
    let unknown_events = words::count(unknown as usize, "event");
    let text =
        format!("  {}: {unknown_events} of unknown type, {unreadable} unreadable", runner.name);
    (unknown + unreadable > 0).then(|| phrase(Tone::Warning, text))
}

pub struct LogTab;

impl View for LogTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId::LOG,
            title: "Log",
            keys: &["5"],
            help: "Log: commands, alerts and link changes",
            when_empty: "Nothing has happened yet.",
        }
    }

    fn rows(&self, ui: &UiState, limit: usize) -> (Vec<Row>, usize) {
        let journalled: usize =
            ui.fleet.detailed_runners().map(|runner| runner.record.log.listed_count()).sum();
        (newest_rows(ui, limit), journalled + local_rows(ui).count())
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        log_row(ui, row).map(|row| format!("{} {}", row.runner, row.line.text))
    }

    fn subjects(&self, ui: &UiState, row: &Row) -> Vec<Row> {
        let Row::Custom(CustomKey { kind: EVENT, name, number }) = row else { return Vec::new() };
        Vec::from_iter(subject_of(ui, name, *number).and_then(Row::of))
    }

    /// Shows the fleet as it was at the selected line, with the line's subject selected.
    fn open(&self, ui: &mut UiState) -> Option<()> {
        let row = ui.list().selected()?;
        let (time, subject) = match row {
            Row::Custom(CustomKey { kind: EVENT, name, number }) => {
                (ui.event_store.time_of(name, *number), subject_of(ui, name, *number))
            }
            _ => (log_row(ui, row).map(|row| row.wall_ms), None),
        };
        let Some(time) = time.filter(|time| *time >= ui.event_store_span().start) else {
            ui.warn("that is before the oldest event that is loaded");
            return Some(());
        };
        travel::go_to(ui, Playhead::at(time));
        match subject {
            Some(subject) => navigate::jump(ui, subject),
            None => navigate::show(ui, ViewId::FLEET),
        }
        Some(())
    }

    fn open_hint(&self, ui: &UiState) -> Option<&'static str> {
        ui.list().selected().map(|_| "go there")
    }

    fn copy(&self, ui: &UiState, row: &Row, what: CopyKind) -> Option<String> {
        match (what, row) {
            (CopyKind::Id, _) => log_row(ui, row).map(|row| row.runner.into()),
            (CopyKind::Error, _) => log_row(ui, row).map(|row| row.line.text),
            (CopyKind::Json, Row::Custom(CustomKey { kind: EVENT, name, number })) => {
                Some(ui.event_store.event(name, *number)?.json.text().into())
            }
            (CopyKind::Json, _) => None,
        }
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        canvas.lines(&mut area, ui.fleet.detailed_runners().filter_map(skipped).take(3));
        let entry = |row: &Row| log_row(ui, row);
        if let Some(selected) = ui.list().selected().and_then(entry) {
            let lines = ui.wrap(
                selected.line.level.into(),
                &selected.line.text,
                area.width.saturating_sub(4).into(),
            );
            let rows =
                lines.len().clamp(FULL_TEXT_ROWS, FULL_TEXT_ROWS.max(usize::from(area.height / 2)));
            let mut foot = canvas.framed(take_bottom(&mut area, rows + 2), false);
            let title = strong(ui.time(selected.wall_ms, "%F %T%.3f"));
            canvas.rule(&mut foot, title, quiet(selected.runner));
            canvas.lines(&mut foot, lines.into_iter().map(|line| line.indented(1)));
        }
        let runner_width = runner_width(ui);
        let rows = visible_rows(ui, canvas, area).iter();
        let rows = Vec::from_iter(rows.filter_map(|row| Some((row, entry(row)?))));
        let when = times::column_width(ui, rows.iter().map(|(_, entry)| entry.wall_ms));
        canvas.line(&mut area, heading(&[("TIME", when), ("RUNNER", runner_width), ("  WHAT", 6)]));
        for (row, entry) in rows {
            let time = quiet(times::brief(ui, entry.wall_ms));
            let rest = rest_of(&entry, runner_width);
            canvas.line(&mut area, row_start(ui, row, time, when).then(rest));
        }
    }
}

fn row(kind: &'static str, runner: &RunnerName, number: u64) -> Row {
    Row::Custom(CustomKey { kind, name: runner.clone(), number })
}

/// The newest `limit` lines of the log, newest first.
fn newest_rows(ui: &UiState, limit: usize) -> Vec<Row> {
    let lines = ui.fleet.detailed_runners().map(|runner| {
        let entries = runner.record.log.listed().rev();
        entries.map(move |entry| (runner.wall_time(entry.at, ui.now), runner, entry.seq))
    });
    let newest =
        lines.kmerge_by(|(at, one, _), (then, other, _)| (at, &other.name) > (then, &one.name));
    let newest = newest.map(|(at, runner, seq)| (at, row(EVENT, &runner.name, seq)));
    let mut rows = Vec::from_iter(newest.take(limit).chain(local_rows(ui)));
    rows.sort_by_key(|(wall_ms, _)| Reverse(*wall_ms));
    rows.into_iter().take(limit).map(|(_, row)| row).collect()
}

/// The lines that this console made itself and no runner's journal has, with their times.
fn local_rows(ui: &UiState) -> impl Iterator<Item = (Millis, Row)> {
    let until_ms = ui.past.as_ref().map_or(Millis::MAX, |_| ui.now.wall_ms);
    let links = ui.live_fleet().link_changes().rev();
    let links = links.map(|it| (it.wall_ms, row(LINK, &it.runner, it.number)));
    let notes =
        ui.commands.notes.iter().rev().map(|it| (it.wall_ms, row(NOTE, &it.runner, it.number)));
    links.chain(notes).filter(move |(wall_ms, _)| *wall_ms <= until_ms)
}

fn subject_of(ui: &UiState, runner: &RunnerName, seq: u64) -> Option<Subject> {
    let Target { kind, id } = ui.fleet.runner(runner)?.record.log.run_from(seq).next()?.about()?;
    match kind {
        TargetKind::Robot => Some(Subject::Robot(id)),
        TargetKind::Mission => Some(Subject::Mission(runner.clone(), id.into())),
        TargetKind::Objective => Some(Subject::Objective(id)),
        TargetKind::Approval | TargetKind::Other => None,
    }
}
