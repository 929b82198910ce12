//! Draws the floor from above: the occupancy grid, the zones, and each robot with its trail and goal.

use std::{collections::BTreeSet, f32::consts::TAU};

use itertools::Itertools;

use super::{badges::standing_tone, plot::Plot};
use crate::{
    console::{prelude::*, trails::Trail},
    planner::Standing,
    policy::{Point, destination},
};

const TRAIL_MS: Millis = 30_000;
/// With more robots than this, only the selected one and those that ask get a name, a trail and a goal.
const FEW_ROBOTS: usize = 12;
const MAX_ZONES: usize = 100;

struct Marker<'a> {
    id: &'a str,
    standing: Standing,
    trail: &'a Trail,
    place: Point,
    heading: f32,
}

pub fn has_positions(ui: &UiState) -> bool {
    !ui.trails.0.is_empty()
}

/// The best robots come first and the selected one last, so that it is drawn over the others.
fn markers<'a>(ui: &'a UiState, selected: &str) -> Vec<Marker<'a>> {
    let filtered = (!ui.list().filter.is_empty())
        .then(|| std::collections::HashSet::<_>::from_iter(&ui.list().rows));
    let markers = ui.overview.lanes.iter().rev().filter_map(|(id, standing)| {
        let is_listed =
            filtered.as_ref().is_none_or(|rows| rows.contains(&Row::Robot(id.to_string())));
        let trail = ui.trails.0.get(id).filter(|_| is_listed)?;
        // A live robot's newest position counts even if its runner's clock is a little ahead.
        let last =
            trail.until(if ui.past.is_some() { ui.now.wall_ms } else { Millis::MAX }).next()?;
        let place = Point { x: last.x.into(), y: last.y.into() };
        Some(Marker { id, standing: *standing, trail, place, heading: last.heading })
    });
    markers.sorted_by_key(|marker| marker.id == selected).collect()
}

/// Where the robot asks to go, or else is going, with whether it is still asking.
fn goal(robot: &RobotView) -> Option<(Point, bool)> {
    let asked = robot.waiting_approvals().next().map(|(_, approval)| &approval.inputs);
    let step = || {
        let step = robot.live_missions().first()?.1.current_step();
        step.inputs().filter(|_| step.result().is_none() && step.robot() == robot.id)
    };
    let inputs = asked.or_else(step)?.value();
    // A goal in the robot's own frame, such as `base_link`, has no fixed place on the floor.
    let is_fixed =
        |frame: &str| frame.is_empty() || frame.ends_with("map") || frame.ends_with("odom");
    let (place, _) = destination(&inputs).filter(|(_, frame)| frame.is_none_or(is_fixed))?;
    Some((place, asked.is_some()))
}

/// At zoom 0 everything fits. Each step below that halves the scale, around the selected robot.
pub fn draw(ui: &UiState, canvas: &mut Canvas, mut area: Rect, selected: &str, zoom: isize) {
    let own = ui.fleet.robot(selected, ui.now).map(|robot| robot.runner());
    let floor = own
        .into_iter()
        .chain(ui.fleet.detailed_runners())
        .find_map(|runner| runner.record.floor_map());
    let walls =
        Vec::from_iter(floor.iter().flat_map(|map| map.occupied()).map(|(x, y)| Point { x, y }));
    let zones = ui
        .fleet
        .detailed_runners()
        .filter_map(RunnerView::policy)
        .flat_map(|policy| policy.all_zones());
    let zones = Vec::from_iter(zones.unique_by(|(zone, _)| &zone.name).take(MAX_ZONES));
    let markers = markers(ui, selected);
    let is_detailed = |it: &&Marker| {
        markers.len() <= FEW_ROBOTS || it.id == selected || it.standing == Standing::Asking
    };
    let detailed = markers
        .iter()
        .filter(is_detailed)
        .map(|it| (it, ui.fleet.robot(it.id, ui.now).as_ref().and_then(goal)));
    let detailed = Vec::from_iter(detailed);

    let mut legend = take_bottom(&mut area, 1);
    let corners = zones.iter().flat_map(|(zone, _)| zone.polygon.edges().map(|(corner, _)| corner));
    let moving =
        markers.iter().map(|it| it.place).chain(detailed.iter().filter_map(|it| Some(it.1?.0)));
    let mut plot = Plot::fitting(area, walls.iter().copied().chain(corners), moving);
    if let Some(centre) = markers.last().filter(|it| zoom < 0 && it.id == selected) {
        plot.zoom(centre.place, 2_f64.powi(zoom as i32));
    }
    plot.walls(
        &walls,
        floor.map_or(0.0, |map| map.resolution),
        !ui.settings.ascii && !ui.settings.low_bandwidth,
    );
    for (zone, keeps_out) in &zones {
        let paint = (Tone::Warning, if *keeps_out { glyph::KEEP_OUT } else { glyph::BACKOFF });
        zone.polygon.edges().for_each(|(from, to)| plot.line(from, to, paint));
    }
    for (marker, goal) in &detailed {
        let mut points = marker
            .trail
            .until(ui.now.wall_ms)
            .tuple_windows()
            .take_while(|(newer, _)| ui.now.wall_ms - newer.at < TRAIL_MS);
        let tone = if marker.id == selected { Tone::Active } else { Tone::Quiet };
        points.by_ref().for_each(|(a, b)| {
            let [from, to] = [a, b].map(|it| Point { x: it.x.into(), y: it.y.into() });
            plot.line(from, to, (tone, glyph::WAITING));
        });
        if let Some((place, true)) = goal {
            plot.line(marker.place, *place, (Tone::Warning, glyph::HOLD));
        }
    }
    for (place, is_asked) in detailed.iter().filter_map(|(_, goal)| *goal) {
        plot.put(
            place,
            if is_asked { (Tone::Warning, glyph::ASKING) } else { (Tone::Active, glyph::GOAL) },
        );
    }
    let tone =
        |it: &Marker| if it.id == selected { Tone::Selected } else { standing_tone(it.standing) };
    // In a crowd, a failing robot has no name, and colour alone would tell it from the others.
    let is_crossed = |it: &Marker| {
        matches!(it.standing, Standing::Stuck | Standing::Failed) && !is_detailed(&it)
    };
    for marker in &markers {
        let symbol = match marker.standing {
            Standing::Halted => glyph::HALTED,
            Standing::Unsafe => glyph::WARNING,
            Standing::NoData => glyph::PENDING,
            _ if is_crossed(marker) => glyph::FAILED,
            _ => {
                glyph::HEADINGS
                    [((marker.heading / TAU * 8.0).round() as i64).rem_euclid(8) as usize]
            }
        };
        plot.put(marker.place, (tone(marker), symbol));
    }
    for (marker, _) in detailed.iter().rev() {
        plot.label(marker.place, tone(marker), marker.id, marker.id == selected);
    }
    for (zone, _) in &zones {
        let corners = zone.polygon.edges().map(|(corner, _)| corner);
        let right = corners.max_by(|a, b| (a.x + a.y).total_cmp(&(b.x + b.y)));
        right.into_iter().for_each(|corner| plot.label(corner, Tone::Warning, &zone.name, false));
    }
    let frames = markers
        .iter()
        .filter_map(|it| it.trail.frame.as_deref())
        .chain(floor.map(|map| &*map.frame));
    let frames = BTreeSet::from_iter(frames.filter_map(|frame| frame.rsplit('/').next()).dedup());
    let caveat = match frames.len() {
        2.. => format!("frames {} are drawn as one", frames.iter().take(3).join(" and ")),
        _ if markers.last().is_none_or(|it| it.id != selected) => {
            format!("{selected} has no position")
        }
        _ if ui.past.is_some() || markers.len() > crate::protocol::limits::TELEMETRY_ROBOTS => {
            "positions up to 10s old".into()
        }
        _ => String::new(),
    };
    let has_goal = |asked| detailed.iter().any(|(_, goal)| goal.is_some_and(|it| it.1 == asked));
    let symbols = [
        (markers.iter().any(is_crossed), glyph::FAILED, "failing"),
        (markers.iter().any(|it| it.standing == Standing::Halted), glyph::HALTED, "halted"),
        (has_goal(true), glyph::ASKING, "asked for"),
        (zones.iter().any(|(_, keeps_out)| *keeps_out), glyph::KEEP_OUT, "keep out"),
        (has_goal(false), glyph::GOAL, "goal"),
    ];
    let drawn = symbols.into_iter().filter(|(is_drawn, ..)| *is_drawn);
    let key = drawn.fold(format!(" {}", plot.scale()), |key, (_, symbol, meaning)| {
        format!("{key}  {symbol} {meaning}")
    });
    canvas.ends(&mut legend, quiet(key), phrase(Tone::Warning, format!(" {caveat} ")));
    canvas.lines(&mut area, plot.rows());
}
