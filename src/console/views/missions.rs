//! The Missions view: unfinished missions first, and then the newest.

use indexmap::IndexMap;

use crate::{
    console::{
        prelude::*,
        widgets::{heading, list_area, mission, mission_badge, row_start, times, visible_rows},
    },
    fleet::{Plan, StepState, WorkStatus},
};

pub struct MissionsTab;

impl View for MissionsTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId::MISSIONS,
            title: "Missions",
            keys: &["2"],
            help: "Missions",
            when_empty: "No missions yet.",
        }
    }

    fn rows(&self, ui: &UiState, limit: usize) -> (Vec<Row>, usize) {
        let row = |(runner, mission)| Row::Mission(MissionKey::of(runner, mission));
        let ranked = ui.fleet.ranked_missions(ui.now);
        if !ui.fleet.detailed_runners().any(|runner| runner.record.has_goals()) {
            return (ranked.take(limit).map(row).collect(), ui.fleet.mission_count());
        }
        let mut runs = Vec::from_iter(ranked);
        let live = runs.partition_point(|(_, mission)| mission.is_live());
        let (live, ended) = runs.split_at_mut(live);
        [live, ended].into_iter().for_each(group_by_goal);
        (runs.iter().copied().map(row).collect(), runs.len())
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        let Row::Mission(key) = row else { return None };
        let (runner, mission) = ui.mission(key)?;
        let failure = mission.failure();
        let started = mission.start().into_iter().flat_map(|start| {
            [start.by.as_deref(), start.objective_id.as_deref(), start.mission.goal()]
        });
        let mut words = vec![&key.id, &key.runner, mission.title(), runner.status(mission).word()];
        words.extend(mission.robots().chain(started.flatten()).chain(failure.as_deref()));
        words
            .extend(mission.as_plan().iter().flat_map(|p| ["plan"].into_iter().chain(p.goal_id())));
        Some(words.join(" "))
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        let mut list = list_area(ui, &mut area);
        let width = usize::from(area.width);
        // A narrow screen has no columns for the id and the runner. The inspector shows them.
        let (id, runner_width) = if width >= 120 { (24, 14) } else { (0, 0) };
        let has_goals = ui.fleet.detailed_runners().any(|runner| runner.record.has_goals());
        let part_of = if has_goals { ("GOAL/ROUND", 10) } else { ("ROUND", 5) };
        let rows = visible_rows(ui, canvas, list).iter();
        let rows = Vec::from_iter(rows.filter_map(|row| match row {
            Row::Mission(key) => Some((row, ui.mission(key)?)),
            _ => None,
        }));
        let started = |(runner, run): MissionRef| times::local(ui, runner, run.started_at);
        let when = times::column_width(ui, rows.iter().map(|(_, run)| started(*run)));
        let fixed = 15 + when + part_of.1 + id + runner_width + if id > 0 { 2 } else { 0 };
        let flexible = width.saturating_sub(fixed);
        let (title, robots) = ((flexible * 3 / 10).min(40), (flexible / 6).min(20));
        let state = flexible - title - robots;
        let columns = [
            ("MISSION", title),
            ("STATE", state),
            ("ROBOTS", robots),
            part_of,
            ("STARTED", when),
            ("TOOK", 7),
            ("RUNNER", runner_width),
            ("ID", id),
        ];
        canvas.line(&mut list, heading(&columns));
        for (row, (runner, run)) in rows {
            let mut badge = mission_badge(ui, (runner, run)).phrase();
            if runner.status(run) == WorkStatus::Running {
                let step = run.current_step();
                let progress =
                    format!("step {}/{}", step.index.saturating_add(1), run.step_count());
                // A followed log may report a step only after it has ended.
                let place = match step.state() {
                    StepState::Waiting => String::new(),
                    StepState::Running => format!(" {progress} {}", step.name()),
                    _ => format!(" after {progress} {}", step.name()),
                };
                badge = badge.plain(place);
            } else if let Some(failure) = run.failure() {
                badge = badge.plain(format!(" {failure}"));
            }
            let round = run.start().and_then(|start| match (start.round, &start.rerun_of) {
                (Some(round), _) => Some(round.to_string()),
                (None, original) => original.as_ref().map(|_| "rerun".into()),
            });
            let goal = run.as_plan().map(|plan| plan.goal_id().unwrap_or("plan").into());
            if run.as_plan().is_some_and(|plan| !plan.flags().is_empty()) {
                badge = phrase(Tone::Warning, format!("{} ", glyph::WARNING)).then(badge);
            }
            let took = match run.ended_at() {
                _ if runner.status(run) == WorkStatus::Unknown => glyph::UNKNOWN.into(),
                Some(ended_at) => words::duration(ended_at.abs_diff(run.started_at)),
                None => words::age((runner.known_until(ui.now) - run.started_at).max(0) as u64),
            };
            let tone =
                if runner.status(run) == WorkStatus::Ok { Tone::Quiet } else { Tone::Normal };
            let mut line = row_start(ui, row, phrase(tone, run.title()), title)
                .column(badge, state)
                .column(phrase(tone, Vec::from_iter(run.robots()).join(",")), robots)
                .column(plain(round.or(goal).unwrap_or_default()), part_of.1)
                .column(quiet(times::brief(ui, started((runner, run)))), when)
                .column(quiet(took), 7);
            if id > 0 {
                line = line.column(quiet(&runner.name), runner_width);
                line = line.column(quiet(&run.id), id);
            }
            canvas.line(&mut list, line);
        }
        if let Some(run) = ui.shown_mission() {
            let inside = canvas.framed(area, ui.is_inside());
            mission::draw(ui, canvas, inside, run);
        }
    }
}

/// Groups the plans of each goal together. Plans swap places only with other plans, so a goal with
/// many old plans does not push missions down the list.
fn group_by_goal(runs: &mut [MissionRef]) {
    let places = Vec::from_iter((0..runs.len()).filter(|place| runs[*place].1.as_plan().is_some()));
    let mut goals = IndexMap::<&str, Vec<MissionRef>>::new();
    for run @ (_, plan) in places.iter().map(|place| runs[*place]) {
        let goal = plan.as_plan().and_then(Plan::goal_id).unwrap_or(&plan.id);
        goals.entry(goal).or_default().push(run);
    }
    for (place, run) in places.into_iter().zip(goals.into_values().flatten()) {
        runs[place] = run;
    }
}
