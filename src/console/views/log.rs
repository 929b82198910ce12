//! Commands, alerts and link changes of every runner, newest first.

use ratatui::layout::Rect;

use super::{heading, row_start, times};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, take_bottom, wrapped},
        glyph,
        list::{self, LogKey, Row},
        theme::Tone,
    },
    fleet::{LogEntry, LogLine, MissionRun, RunnerView, words},
    protocol::{Level, Method, Millis, Target, TargetKind},
};

const FULL_TEXT_ROWS: usize = 4;
const NEWS_MS: u64 = 10_000;
/// How far back in the log of each runner news is looked for.
const NEWS_ENTRIES: usize = 200;
const MAX_NAME: usize = 24;

pub struct LogRow<'a> {
    pub wall_ms: Millis,
    pub runner: &'a str,
    pub line: LogLine,
}

/// With a mission's or an objective's name where its id was. The id follows, for the filter.
fn named_line(app: &App, runner: &RunnerView, entry: &LogEntry) -> LogLine {
    let Some(Target { kind, id }) = entry.about() else { return entry.line() };
    let name = match kind {
        TargetKind::Mission => runner.record.mission(&id).map(MissionRun::title),
        TargetKind::Objective => {
            app.fleet.objective(&id, app.now).map(|view| &*view.record().objective)
        }
        TargetKind::Robot | TargetKind::Other => None,
    };
    let Some(name) = name.filter(|name| *name != id) else { return entry.line() };
    // A long name would push who did it, and the outcome, out of sight.
    let mut short = String::from_iter(name.chars().take(MAX_NAME));
    short.extend((short.len() < name.len()).then_some(glyph::MORE));
    let LogLine { level, text } = entry.line_with_name(Some(format!("\"{short}\"")));
    LogLine { level, text: format!("{text}{}{id}", glyph::SEPARATOR) }
}

pub fn log_row<'a>(app: &'a App, key: &LogKey) -> Option<LogRow<'a>> {
    Some(match key {
        LogKey::Event(name, seq) => {
            let runner = app.fleet.runner(name)?;
            let entry = runner.record.log_entry(*seq)?;
            let wall_ms = times::local(app, runner, entry.at);
            let mut line = named_line(app, runner, entry);
            if let times @ 2.. = runner.record.refusals_from(entry) {
                line.text = format!("{times} times {}", line.text);
            }
            LogRow { wall_ms, runner: &runner.name, line }
        }
        LogKey::Link(number) => {
            let change =
                app.live_fleet().link_changes().rfind(|change| change.number == *number)?;
            let line = LogLine { level: change.level, text: change.text.clone() };
            LogRow { wall_ms: change.wall_ms, runner: &change.runner, line }
        }
        LogKey::Note(number) => {
            let note = app.orders.notes.iter().rfind(|note| note.number == *number)?;
            LogRow { wall_ms: note.wall_ms, runner: &note.runner, line: note.line.clone() }
        }
    })
}

/// Runs and new objectives show as new work, and a script may send them by the hundred.
fn is_news(app: &App, entry: &LogEntry) -> bool {
    let LogEntry::Command(command) = entry else { return false };
    let frees = [
        Method::ResumeMission,
        Method::ResumeObjective,
        Method::ReleaseRobot,
        Method::ReleaseFleet,
    ];
    let method = Method::ALL.into_iter().find(|method| method.name() == command.method);
    method.is_some_and(|method| method.is_stop() || frees.contains(&method))
        && matches!(command.answer(), Some(Ok(accepted)) if accepted.changed)
        && !app.orders.is_own(&command.command_id)
}

/// The last thing that another console or a script stopped or set going, while it is fresh.
pub fn news(app: &App) -> Option<Phrase> {
    let fresh = app.live_fleet().runners().filter_map(|runner| {
        let newest = runner.record.log().rev().take(NEWS_ENTRIES);
        let aged = newest.map(|entry| (runner.clock(app.real_now).abs_diff(entry.at), entry));
        let mut fresh = aged.take_while(|(age_ms, _)| *age_ms < NEWS_MS);
        let (age_ms, entry) = fresh.find(|(_, entry)| is_news(app, entry))?;
        Some((age_ms, runner, entry))
    });
    let (_, runner, entry) = fresh.min_by_key(|(age_ms, ..)| *age_ms)?;
    let line = named_line(app, runner, entry);
    Some(phrase(line.level.into(), format!(" elsewhere: {}", line.text)))
}

fn runner_width(app: &App) -> usize {
    app.fleet.runners().map(|runner| runner.name.len()).max().unwrap_or(0).clamp(6, 16)
}

fn rest_of(entry: &LogRow, runner_width: usize) -> Phrase {
    let sign = match entry.line.level {
        Level::Info => ' ',
        Level::Warning => glyph::WARNING,
        Level::Alert => glyph::FAILED,
    };
    Phrase::default()
        .column(phrase(Tone::Quiet, entry.runner), runner_width)
        .and(entry.line.level.into(), format!("{sign} {}", entry.line.text))
}

fn skipped(runner: &RunnerView) -> Option<Phrase> {
    let (unknown, unreadable) = (runner.record.unknown, runner.record.unreadable + runner.garbled);
    let unknown_events = words::count(unknown as usize, "event");
    let text =
        format!("  {}: {unknown_events} of unknown type, {unreadable} unreadable", runner.name);
    (unknown + unreadable > 0).then(|| phrase(Tone::Warning, text))
}

pub fn draw(app: &App, canvas: &mut Canvas, mut area: Rect) {
    canvas.lines(&mut area, app.fleet.runners().filter_map(skipped).take(3));
    let entry = |row: &Row| match row {
        Row::Log(key) => log_row(app, key),
        _ => None,
    };
    if let Some(selected) = app.list().selected().and_then(entry) {
        let lines = wrapped(selected.line.level.into(), &selected.line.text, area.width.into());
        let rows =
            lines.len().clamp(FULL_TEXT_ROWS, FULL_TEXT_ROWS.max(usize::from(area.height / 2)));
        let mut foot = take_bottom(&mut area, rows + 1);
        let title = phrase(Tone::Strong, app.time(selected.wall_ms, "%F %T%.3f"));
        canvas.rule(&mut foot, title, phrase(Tone::Quiet, selected.runner));
        canvas.lines(&mut foot, lines);
    }
    let runner_width = runner_width(app);
    let rows = app.list().visible(usize::from(area.height).saturating_sub(1)).iter();
    let rows = Vec::from_iter(rows.filter_map(|row| Some((row, entry(row)?))));
    let when = times::column_width(app, rows.iter().map(|(_, entry)| entry.wall_ms));
    canvas.line(&mut area, heading(&[("TIME", when), ("RUNNER", runner_width), ("  WHAT", 6)]));
    for (row, entry) in rows {
        let time = phrase(Tone::Quiet, times::brief(app, entry.wall_ms));
        canvas.line(&mut area, row_start(app, row, time, when).then(rest_of(&entry, runner_width)));
    }
}

/// The newest lines, for a view with room to spare.
pub fn draw_recent(app: &App, canvas: &mut Canvas, mut area: Rect) {
    canvas.rule(&mut area, phrase(Tone::Strong, "log"), Phrase::default());
    let runner_width = runner_width(app);
    for entry in list::log_keys(app, area.height.into()).iter().filter_map(|key| log_row(app, key))
    {
        let time = phrase(Tone::Quiet, format!("  {} ", times::brief(app, entry.wall_ms)));
        canvas.line(&mut area, time.then(rest_of(&entry, runner_width)));
    }
}
