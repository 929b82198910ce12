//! The two lines shown during time travel: the time on screen, and its place in the history.

use crate::{
    console::{past::TimeTravel, prelude::*},
    protocol::Body,
};

pub fn draw(ui: &UiState, canvas: &mut Canvas, area: &mut Rect) {
    let Some(past) = &ui.past else { return };
    let mut facts = vec![" NOT LIVE".into()];
    let mut way_back = String::new();
    if ui.event_store.is_file() {
        facts.push(ui.time(ui.now.wall_ms, "%F %T%.3f"));
    } else {
        let age = words::age(ui.real_now.wall_ms.abs_diff(past.playhead.time));
        facts.push(format!("{}, {age} ago", ui.time(ui.now.wall_ms, "%T%.3f")));
        way_back = format!(" {} returns to now ", ui.key(UiAction::Present));
    }
    facts.push(match past.is_playing() {
        true => format!("playing {}{}", glyph::TIMES, past.speed()),
        false => "frozen".into(),
    });
    facts.extend(ui.partly_known().next().map(|_| "PARTIAL".into()));
    let (facts, way_back) =
        (phrase(Tone::Past, facts.join(SEPARATOR)), phrase(Tone::Past, way_back));
    let fill = usize::from(area.width).saturating_sub(ui.width_of(&facts) + ui.width_of(&way_back));
    canvas.line(area, facts.and(Tone::Past, " ".repeat(fill)).then(way_back));

    let mut row = take_top(area, 1);
    take_left(&mut row, 1);
    let cells = usize::from(row.width / 4);
    canvas.line(&mut take_left(&mut row, cells), scrubber(ui, past, cells));
    let place =
        format!(" {}/{}  ", ui.event_store.count_until(&past.playhead), ui.event_store.len());
    let event = ui.event_store.event_at(&past.playhead);
    let event =
        event.map(|(runner, event)| format!("{runner}: {}", describe(ui, runner, &event.body)));
    canvas.line(&mut row, quiet(place).plain(event.unwrap_or_default()));
}

/// A bar for the whole recorded history, with the playhead and the failures marked on it.
fn scrubber(ui: &UiState, past: &TimeTravel, cells: usize) -> Phrase {
    let span = ui.event_store_span();
    let length = i128::from(span.end - span.start) + 1;
    let start = |cell: usize| span.start + (length * cell as i128 / cells as i128) as Millis;
    let cell = |cell: usize| match start(cell)..start(cell + 1) {
        during if during.contains(&past.playhead.time) => (Tone::Strong, glyph::PLAYHEAD),
        during if ui.event_store.has_failure(during.clone()) => (Tone::Alert, glyph::FAILED),
        during if during.start <= past.playhead.time => (Tone::Normal, glyph::BAR),
        _ => (Tone::Quiet, glyph::RULE),
    };
    (0..cells).map(cell).collect::<Phrase>().on_click(ClickTarget::Scrubber)
}

fn describe(ui: &UiState, runner: &str, body: &Body) -> String {
    let id = body.mission_id().unwrap_or_default();
    let mission = ui.fleet.runner(runner).and_then(|runner| runner.record.mission(id));
    let title = mission.map_or(id.into(), |mission| mission.title().to_string());
    let step = |index| mission.map_or("a step".into(), |mission| mission.step(index).name());
    let kind = body.kind().replace('_', " ");
    match body {
        Body::Transcript(transcript) => {
            let result = &transcript.entry.result;
            let status = format!("{:?}", result.status).to_lowercase();
            let failure = result.error.as_ref().map(|error| format!("failed: {error}"));
            format!("{} {}", result.id, failure.unwrap_or(status))
        }
        Body::StepStarted(began) => {
            format!("{} began {}, try {}", began.robot_id, step(began.step_index), began.attempt)
        }
        Body::AttemptFailed(failed) => {
            format!("{} try {} failed: {}", step(failed.step_index), failed.attempt, failed.error)
        }
        Body::MissionFinished(_) => match mission.and_then(|mission| mission.failure()) {
            Some(failure) => format!("{title} failed: {failure}"),
            None => format!("{title} ended"),
        },
        Body::RobotUpdated(robot) => format!("{kind}: {}", robot.robot_id),
        Body::StopSent(stop) if stop.ok => format!("stop sequence sent to {}", stop.robot_id),
        Body::StopSent(stop) => format!("stop sequence FAILED on {}", stop.robot_id),
        Body::ObjectiveUpdated(updated) => format!("{kind}: {}", updated.objective.objective),
        Body::Agent(agent) => format!("agent: {}", agent.event.kind.replace('_', " ")),
        Body::CommandLogged(command) => format!("{} by {}", command.method, command.signature()),
        Body::Notice(notice) => notice.message.clone(),
        _ if title.is_empty() => kind,
        _ => format!("{kind}: {title}"),
    }
}
