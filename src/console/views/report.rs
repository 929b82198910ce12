//! The Report view: what failed and why, how long steps take, what it cost, and who did what.

use itertools::Itertools;

use crate::{
    console::{
        bindings::CopyKind,
        cache::CacheStamp,
        filter,
        list::CustomKey,
        navigate,
        prelude::*,
        widgets::{WIDE, chart, row_start, times},
    },
    protocol::{TargetKind, signature},
    report::{Report, TREND_CELLS, Trend},
};

/// The periods that the zoom keys go through, in minutes. The view opens on a shift.
const PERIODS: [Millis; 6] = [5, 15, 60, 480, 1_440, 10_080];
const SHIFT: isize = 3;
/// A report on more rows than this takes milliseconds, so it is made only this often.
const MANY_ROWS: usize = 5_000;
const REUSE_MS: u64 = 2_000;
/// The rows of the screen that the header, the summary, the borders and the footer take.
const FRAME_ROWS: usize = 7;
const FEWEST_ROWS: usize = 3;
const ROOM_FOR_CHARTS: u16 = 36;
const CHART_ROWS: usize = 10;

const CAUSE: &str = "cause";
const ROBOT: &str = "robot";
const CAPABILITY: &str = "capability";
const OBJECTIVE: &str = "objective";
const AGENT: &str = "agent";
const COMMAND: &str = "command";
/// The kind of its rows, its title, and the heading of its figures.
type Section = (&'static str, &'static str, &'static str);
const SECTIONS: [Section; 6] = [
    (CAUSE, "failures by cause", "FAILED  ROBOTS  TREND"),
    (ROBOT, "failures by robot", "FAILED   STEPS  TREND"),
    (CAPABILITY, "capabilities", " STEPS SUCCESS  MEDIAN  95% IN"),
    (OBJECTIVE, "rounds", "ROUNDS"),
    (AGENT, "cost", "TOKENS      COST"),
    (COMMAND, "who did what", ""),
];

pub struct ReportTab;

fn period_ms(ui: &UiState) -> Millis {
    PERIODS[(SHIFT + ui.report_zoom) as usize] * 60_000
}

/// The names of a section's rows, in order.
fn names<'a>(report: &'a Report, kind: &str) -> Vec<&'a String> {
    match kind {
        CAUSE => report.causes.iter().map(|it| &it.pattern).collect(),
        ROBOT => report
            .robots
            .iter()
            .filter(|it| it.counts.failures > 0)
            .map(|it| &it.robot_id)
            .collect(),
        CAPABILITY => report.capabilities.iter().map(|it| &it.capability).collect(),
        OBJECTIVE => report.objectives.iter().map(|it| &it.objective_id).collect(),
        AGENT => report.agents.iter().map(|it| &it.session_id).collect(),
        _ => report.commands.iter().map(|it| &it.command_id).collect(),
    }
}

/// A row's text, and its figures.
fn cells(ui: &UiState, row: &Row) -> Option<(String, Phrase)> {
    let (Row::Custom(CustomKey { kind, name, .. }), report) = (row, &ui.report) else {
        return None;
    };
    let failures = |count: usize, other: usize, trend: &Trend| {
        plain(format!("{count:>6} {other:>7}  ")).and(Tone::Alert, words::sparkline(trend))
    };
    Some(match *kind {
        CAUSE => {
            let row = report.causes.iter().find(|it| *it.pattern == **name)?;
            (row.cause.clone(), failures(row.failures, row.robots.len(), &row.trend))
        }
        ROBOT => {
            let row = report.robots.iter().find(|it| *it.robot_id == **name)?;
            let text = format!("{name}: {}", row.cause.as_deref().unwrap_or_default());
            (text, failures(row.counts.failures, row.counts.steps, &row.counts.trend))
        }
        CAPABILITY => {
            let row = report.capabilities.iter().find(|it| *it.capability == **name)?;
            let (steps, failed) = (row.counts.steps, row.counts.failures);
            let [median, slow] = [row.median_ms, row.p95_ms]
                .map(|ms| ms.map_or("-".into(), |ms| words::duration(ms.into())));
            let tone = if failed * 10 >= steps { Tone::Warning } else { Tone::Normal };
            let success = phrase(tone, format!("{:>7}", words::percent(steps - failed, steps)));
            (
                name.to_string(),
                plain(format!("{steps:>6} "))
                    .then(success)
                    .plain(format!(" {median:>7} {slow:>7}")),
            )
        }
        OBJECTIVE => {
            let row = report.objectives.iter().find(|it| *it.objective_id == **name)?;
            (row.objective.clone(), plain(format!("{:>6}", row.rounds)))
        }
        AGENT => {
            let row = report.agents.iter().find(|it| *it.session_id == **name)?;
            (
                name.to_string(),
                plain(format!(
                    "{:>6} {:>9}",
                    words::tokens(row.tokens),
                    words::cost(row.cost_millicents)
                )),
            )
        }
        _ => {
            let row = report.commands.iter().find(|it| *it.command_id == **name)?;
            let why = words::because(row.reason.as_deref());
            (
                format!(
                    "{} {}: {}{why}",
                    times::brief(ui, row.at),
                    signature(&row.by, row.verified),
                    row.text
                ),
                Phrase::default(),
            )
        }
    })
}

/// The sections that go in each column of the screen.
fn columns(ui: &UiState) -> Vec<&'static [Section]> {
    if ui.size.width >= WIDE { vec![&SECTIONS[..2], &SECTIONS[2..]] } else { vec![&SECTIONS] }
}

fn chart_rows(ui: &UiState) -> usize {
    if ui.size.height >= ROOM_FOR_CHARTS && !ui.settings.low_bandwidth { CHART_ROWS } else { 0 }
}

/// How many rows each of these sections can list, so that together they fill their column.
fn share(ui: &UiState, sections: &[Section]) -> usize {
    let room = usize::from(ui.size.height).saturating_sub(FRAME_ROWS + chart_rows(ui));
    let lengths = sections.iter().map(|(kind, ..)| names(&ui.report, kind).len());
    let lengths = Vec::from_iter(lengths.filter(|length| *length > 0));
    let fits = |most: &usize| lengths.iter().map(|it| it.min(most) + 1).sum::<usize>() <= room;
    (FEWEST_ROWS..room).take_while(fits).last().unwrap_or(FEWEST_ROWS)
}

fn kind_of(row: &Row) -> &'static str {
    if let Row::Custom(key) = row { key.kind } else { "" }
}

impl View for ReportTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId("report"),
            title: "Report",
            keys: &["8"],
            help: "Report: failures by cause, times, cost, who did what",
            when_empty: "Nothing has run to its end in this period.",
        }
    }

    fn refresh(&self, ui: &mut UiState) -> bool {
        let (stamp, revision) = (&ui.cache.report, ui.tally.revision);
        let is_recent = ui.tally.rows() > MANY_ROWS && stamp.age_ms(ui.real_now) < REUSE_MS;
        let is_due = stamp.is_blank() || !is_recent && stamp.is_due(revision, ui.real_now, true);
        if is_due {
            ui.report = Report::of(&ui.tally, ui.now.wall_ms - period_ms(ui)..ui.now.wall_ms);
            ui.cache.report = CacheStamp::new(revision, ui.real_now, 0);
        }
        is_due
    }

    /// A section lists only its first rows, so that all are within reach. A filter searches them all.
    fn rows(&self, ui: &UiState, _limit: usize) -> (Vec<Row>, usize) {
        let rows = columns(ui).into_iter().flat_map(|sections| {
            let most = share(ui, sections);
            sections.iter().map(move |&(kind, ..)| (kind, most))
        });
        let rows = rows.flat_map(|(kind, most)| {
            let most = match kind {
                _ if !ui.list().filter.is_empty() => 1_000,
                COMMAND => 200,
                _ => most,
            };
            let names = names(&ui.report, kind).into_iter().take(most);
            names.map(move |name| {
                Row::Custom(CustomKey { kind, name: name.as_str().into(), number: 0 })
            })
        });
        let rows = Vec::from_iter(rows);
        (rows.clone(), rows.len())
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        cells(ui, row).map(|(text, _)| text)
    }

    fn targets(&self, _: &UiState, row: &Row) -> Vec<Row> {
        match row {
            Row::Custom(CustomKey { kind: ROBOT, name, .. }) => vec![Row::Robot(name.to_string())],
            Row::Custom(CustomKey { kind: OBJECTIVE, name, .. }) => {
                vec![Row::Objective(name.to_string())]
            }
            _ => Vec::new(),
        }
    }

    fn open(&self, ui: &mut UiState) -> Option<()> {
        let Row::Custom(CustomKey { kind, name, .. }) = ui.list().selected()?.clone() else {
            return None;
        };
        let command = ui.report.commands.iter().find(|it| *it.command_id == *name);
        let (view, text) = match (kind, command.and_then(|it| it.target.as_ref())) {
            (CAUSE | ROBOT | CAPABILITY, _) => (ViewId::MISSIONS, filter::term(kind, &name)),
            (OBJECTIVE, _) => (ViewId::MISSIONS, name.to_string()),
            (AGENT, _) => (ViewId::AGENTS, name.to_string()),
            (_, Some(target)) => match target.kind {
                TargetKind::Robot => (ViewId::MISSIONS, filter::term(ROBOT, &target.id)),
                TargetKind::Mission | TargetKind::Objective => {
                    (ViewId::MISSIONS, target.id.clone())
                }
                _ => (ViewId::LOG, target.id.clone()),
            },
            (_, None) => (ViewId::LOG, filter::term("by", &command?.by)),
        };
        navigate::drill(ui, view, &text);
        Some(())
    }

    fn open_hint(&self, ui: &UiState) -> Option<&'static str> {
        ui.list().selected().map(|_| "its missions")
    }

    fn zoom_out(&self, ui: &mut UiState, levels: isize) -> Option<()> {
        ui.report_zoom =
            (ui.report_zoom + levels).clamp(-SHIFT, PERIODS.len() as isize - 1 - SHIFT);
        ui.cache.report = CacheStamp::default();
        Some(())
    }

    fn hints(&self, _: &UiState) -> Vec<(UiAction, &'static str)> {
        vec![(UiAction::ZoomIn, "shorter"), (UiAction::ZoomOut, "longer")]
    }

    fn copy(&self, ui: &UiState, row: &Row, _: CopyKind) -> Option<String> {
        self.search_text(ui, row)
    }

    fn wants_history(&self, _: &UiState, _: &RunnerView) -> bool {
        false
    }

    fn tally_from(&self, ui: &UiState) -> Option<Millis> {
        Some(ui.now.wall_ms - period_ms(ui))
    }

    fn draw_empty(&self, ui: &UiState, canvas: &mut Canvas, area: &mut Rect) {
        let report = &ui.report;
        let period = words::age(period_ms(ui) as u64);
        let (lead, summary) = (strong(format!(" Last {period}: ")), report.summary());
        let fits = ui.width_of(&lead) + summary.len() <= usize::from(area.width);
        // A sentence that would be cut off in the middle of a number is left out.
        let first = summary.split_inclusive(". ").next().filter(|_| !fits);
        canvas.line(area, lead.plain(first.unwrap_or(&summary)));
        let gap = report.gaps.first().map(|gap| {
            let is_loading = ui.loading.get(&gap.runner).is_some_and(|pages| *pages > 0);
            let text = gap.words(&times::brief(ui, gap.complete_from));
            let tone = if gap.is_first_event { Tone::Quiet } else { Tone::Warning };
            phrase(tone, format!(" {text}{}", if is_loading { " Loading more." } else { "" }))
        });
        canvas.lines(area, gap);
        let left_out = ui.fleet.summarized_count();
        let text = format!(
            " This leaves out {} known only from summaries: `reins report` loads them.",
            words::count(left_out, "runner")
        );
        canvas.lines(area, (left_out > 0).then(|| phrase(Tone::Warning, text)));
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        self.draw_empty(ui, canvas, &mut area);
        let (mut charts, Report { chart, from, to, .. }) =
            (take_top(&mut area, chart_rows(ui)), &ui.report);
        for (title, counts) in
            [("failures", Tone::Alert), ("steps", Tone::Quiet)].into_iter().zip(chart)
        {
            let half = take_left(&mut charts, usize::from(area.width).div_ceil(2));
            chart::draw(ui, canvas, half, title, counts, *from..*to);
        }
        let rows = &ui.list().rows[..];
        let (failures, rest) =
            rows.split_at(rows.partition_point(|row| [CAUSE, ROBOT].contains(&kind_of(row))));
        if area.width >= WIDE && !failures.is_empty() && !rest.is_empty() {
            let columns = usize::from(area.width / 2);
            draw_sections(ui, canvas, take_left(&mut area, columns), failures);
            draw_sections(ui, canvas, area, rest);
        } else {
            draw_sections(ui, canvas, area, rows);
        }
    }
}

fn draw_sections(ui: &UiState, canvas: &mut Canvas, area: Rect, rows: &[Row]) {
    // `None` stands for the title above a section's rows.
    let sections = rows.chunk_by(|one, other| kind_of(one) == kind_of(other));
    let lines = sections.flat_map(|rows| {
        [(rows, None)].into_iter().chain(rows.iter().map(move |it| (rows, Some(it))))
    });
    let lines = lines.collect_vec();
    let cursor = lines.iter().position(|(_, row)| row.is_some() && *row == ui.list().selected());
    if lines.is_empty() {
        return;
    }
    let mut inside = canvas.framed(area, cursor.is_some() && ui.size.width >= WIDE);
    let shown = layout::window(0, cursor, lines.len(), inside.height.into());
    let figures_width = 18 + TREND_CELLS;
    let text_width = usize::from(inside.width).saturating_sub(figures_width + 6);
    for (place, (section, row)) in lines[shown].iter().enumerate() {
        let kind = kind_of(&section[0]);
        let Some(row) = row.filter(|_| place > 0) else {
            let Some((_, title, heading)) = SECTIONS.iter().find(|it| it.0 == kind) else {
                continue;
            };
            let all = names(&ui.report, kind).len();
            let count = if section.len() < all {
                format!("{SEPARATOR}{} of {all}", section.len())
            } else {
                String::new()
            };
            let heading = Some(heading)
                .filter(|it| !it.is_empty())
                .map(|it| quiet(format!("{it:<figures_width$}")));
            canvas.rule(&mut inside, strong(title).quiet(count), heading.unwrap_or_default());
            continue;
        };
        let Some((text, figures)) = cells(ui, row) else { continue };
        let width = if kind == COMMAND { text_width + figures_width } else { text_width + 1 };
        canvas.line(&mut inside, row_start(ui, row, plain(text), width).then(figures));
    }
}
