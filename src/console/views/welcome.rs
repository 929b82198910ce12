//! What a view says when it has nothing to list.

use ratatui::layout::Rect;

use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, take_left, take_top, wrapped},
        keymap::{Act, View},
        theme::Tone,
    },
    fleet::Health,
};

fn indented(mut area: Rect) -> Rect {
    take_top(&mut area, 1);
    take_left(&mut area, 2);
    area
}

pub fn no_runner(canvas: &mut Canvas, area: Rect) {
    let lines = [
        (Tone::Strong, "No runner yet. One that starts on this machine appears here by itself."),
        (Tone::Normal, ""),
        (Tone::Normal, "To put an AgenticROS server under reins, start it, or have your agent's"),
        (Tone::Normal, "MCP configuration start it, as:"),
        (Tone::Key, "    reins attach --max-rounds 20 -- COMMAND..."),
        (Tone::Normal, ""),
        (Tone::Normal, "To reach the runners of another machine, type here:"),
        (Tone::Key, "    :connect ssh://USER@HOST"),
        (Tone::Normal, ""),
        (Tone::Normal, "To try it on simulated robots, quit and run:"),
        (Tone::Key, "    reins demo"),
    ];
    canvas.lines(&mut indented(area), lines.map(|(tone, text)| phrase(tone, text)));
}

pub fn no_rows(app: &App, canvas: &mut Canvas, area: Rect) {
    let mut area = indented(area);
    let width = area.width.into();
    let unheard = app.fleet.runners().filter(|runner| runner.cursor.is_none());
    let mut lines: Vec<Phrase> = Vec::new();
    for runner in unheard.take(area.height.into()) {
        lines.extend(match (&runner.outage, runner.health(app.now)) {
            (Some(outage), Health::Exited) => wrapped(Tone::Normal, &outage.message, width),
            (Some(outage), _) => {
                wrapped(Tone::Warning, &format!("{}: {}", runner.name, outage.message), width)
            }
            (None, _) => wrapped(Tone::Normal, &format!("Connecting to {}", runner.address), width),
        });
    }
    let text = match app.view {
        _ if !app.list().filter.is_empty() => {
            format!("Nothing matches the filter. {} clears it.", app.key(Act::Back))
        }
        _ if !lines.is_empty() => "reins keeps trying.".into(),
        View::Fleet => "No robots yet.".into(),
        View::Missions => "No missions yet.".into(),
        View::Objectives => "No objectives: nothing limits how often an agent tries.".into(),
        View::Agents => "No agent has been heard. `reins attach -- CMD` shows one here.".into(),
        View::Log => "Nothing has happened yet.".into(),
    };
    lines.push(phrase(Tone::Quiet, text));
    canvas.lines(&mut area, lines);
}
