//! The text that replaces a view when there is no runner, or the view has no rows.

use crate::{console::prelude::*, fleet::Health};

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

pub fn no_rows(ui: &UiState, canvas: &mut Canvas, area: Rect) {
    let mut area = indented(area);
    let width = area.width.into();
    let unheard = ui.fleet.runners().filter(|runner| runner.cursor.is_none());
    let mut lines: Vec<Phrase> = Vec::new();
    for runner in unheard.take(area.height.into()) {
        lines.extend(match (&runner.outage, runner.health(ui.now)) {
            (Some(outage), Health::Exited) => ui.wrap(Tone::Normal, &outage.message, width),
            (Some(outage), _) => {
                ui.wrap(Tone::Warning, &format!("{}: {}", runner.name, outage.message), width)
            }
            (None, _) => ui.wrap(Tone::Normal, &format!("Connecting to {}", runner.address), width),
        });
    }
    let text = if !ui.list().filter.is_empty() {
        &format!("Nothing matches the filter. {} clears it.", ui.key(UiAction::Back))
    } else if lines.is_empty() {
        ui.view().info().when_empty
    } else {
        "reins keeps trying."
    };
    lines.push(quiet(text));
    canvas.lines(&mut area, lines);
}
