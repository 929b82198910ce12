//! The two lines over a screen that is not live: the time it shows, and where that is on the tape.

use ratatui::layout::Rect;

use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, take_left, take_top},
        glyph::{self, SEPARATOR},
        keymap::Act,
        mouse::Spot,
        theme::Tone,
        travel::Past,
    },
    fleet::words,
    protocol::Body,
};

pub fn draw(app: &App, canvas: &mut Canvas, area: &mut Rect) {
    let Some(past) = &app.past else { return };
    let mut facts = vec![" NOT LIVE".into()];
    let mut way_back = String::new();
    if app.tape.is_file() {
        facts.push(app.time(app.now.wall_ms, "%F %T%.3f"));
    } else {
        let age = words::age(app.real_now.wall_ms.abs_diff(past.playhead.time));
        facts.push(format!("{}, {age} ago", app.time(app.now.wall_ms, "%T%.3f")));
        way_back = format!(" {} returns to now ", app.key(Act::Present));
    }
    facts.push(match past.is_playing() {
        true => format!("playing {}{}", glyph::TIMES, past.speed()),
        false => "frozen".into(),
    });
    facts.extend(app.partly_known().next().map(|_| "PARTIAL".into()));
    let (facts, way_back) =
        (phrase(Tone::Past, facts.join(SEPARATOR)), phrase(Tone::Past, way_back));
    let fill = usize::from(area.width).saturating_sub(facts.width() + way_back.width());
    canvas.line(area, facts.and(Tone::Past, " ".repeat(fill)).then(way_back));

    let mut row = take_top(area, 1);
    take_left(&mut row, 1);
    let cells = usize::from(row.width / 3);
    canvas.line(&mut take_left(&mut row, cells), scrubber(app, past, cells));
    let place = format!(" {}/{}  ", app.tape.count_until(&past.playhead), app.tape.len());
    let event = app.tape.event_at(&past.playhead);
    let event = event.map(|(runner, event)| format!("{runner}: {}", describe(&event.body)));
    canvas.line(&mut row, phrase(Tone::Quiet, place).and(Tone::Normal, event.unwrap_or_default()));
}

fn scrubber(app: &App, past: &Past, cells: usize) -> Phrase {
    let span = app.tape_span();
    let share = (past.playhead.time - span.start) as f64 / (span.end - span.start).max(1) as f64;
    let head = (share.clamp(0.0, 1.0) * cells.saturating_sub(1) as f64).round() as usize;
    let cell = |cell: usize| match cell.cmp(&head) {
        std::cmp::Ordering::Less => (Tone::Normal, glyph::BAR),
        std::cmp::Ordering::Equal => (Tone::Strong, glyph::PLAYHEAD),
        std::cmp::Ordering::Greater => (Tone::Quiet, glyph::RULE),
    };
    (0..cells).map(cell).collect::<Phrase>().clicking(Spot::Scrubber)
}

fn describe(body: &Body) -> String {
    let detail = match body {
        Body::Transcript(transcript) => {
            let result = &transcript.entry.result;
            let status = format!("{:?}", result.status).to_lowercase();
            return format!(
                "step {} {}",
                result.id,
                result.error.as_ref().map_or(status, |e| format!("failed: {e}"))
            );
        }
        Body::StepStarted(step) => &step.robot_id,
        Body::AttemptFailed(attempt) => &attempt.error,
        Body::RobotUpdated(robot) => &robot.robot_id,
        Body::StopSent(stop) => &stop.robot_id,
        Body::ObjectiveUpdated(updated) => &updated.objective.objective,
        Body::Agent(agent) => &agent.event.kind,
        Body::CommandLogged(command) => &command.method,
        Body::Notice(notice) => &notice.message,
        _ => body.mission_id().unwrap_or_default(),
    };
    format!("{} {detail}", body.kind())
}
