//! The bottom lines: alerts, advice, unanswered commands, the last message, and the keys.

use super::{advice, hints};
use crate::{
    console::{overlays::Overlay, permissions, prelude::*, views::log},
    fleet::Concern,
};

const TIP_MS: u64 = 7_000;
const MESSAGE_ROWS: usize = 3;
/// The footer gets one line of advice, or one alert, for each so many rows of the screen.
const ROWS_FOR_ADVICE: usize = 8;
const ROWS_FOR_ATTENTION: usize = 16;

pub fn draw(ui: &UiState, overlay: Option<&dyn Overlay>, canvas: &mut Canvas, area: &mut Rect) {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let targets = ui.selected_targets();
    let mut lines: Vec<(Phrase, Phrase)> = Vec::new();
    // These lines name keys that do not work while an overlay is open.
    if overlay.is_none() {
        lines.extend(attention(ui, height / ROWS_FOR_ATTENTION));
        lines.extend(fleet_halt(ui));
        let advice = advice::advice(ui, &targets).into_iter().take(height / ROWS_FOR_ADVICE);
        lines.extend(advice.map(|advice| {
            let state =
                advice.state.clipped(width.saturating_sub(ui.width_of(&advice.next_move) + 1));
            (state.gap(1).then(advice.next_move), Phrase::default())
        }));
    }
    lines.extend(tip(ui).filter(|_| overlay.is_none()));
    lines.extend(log::news(ui).map(|line| (line, Phrase::default())));
    lines.extend(pending(ui, overlay.is_none()));
    if let Some((message, _)) = &ui.message {
        let text = ui.wrap(message.level.into(), &message.text, width.saturating_sub(1));
        let text = text.into_iter().take(MESSAGE_ROWS);
        lines.extend(text.map(|line| (line.indented(1), Phrase::default())));
    }
    lines.push(match overlay {
        _ if ui.is_armed() => {
            let text = format!(" {} again halts EVERY robot ", ui.key(UiAction::HaltAll));
            (phrase(Tone::Alarm, text), Phrase::default())
        }
        Some(overlay) => (Phrase::default().gap(1).then(overlay.hints(ui)), Phrase::default()),
        None => hints::line(ui, &targets, width),
    });
    let mut foot = take_bottom(area, lines.len());
    for (left, right) in lines {
        canvas.ends(&mut foot, left, right);
    }
}

fn attention(ui: &UiState, rows: usize) -> impl Iterator<Item = (Phrase, Phrase)> {
    let current = ui.alerts.current();
    let items = ui.alerts.items.iter().enumerate().skip((current + 1).saturating_sub(rows));
    items.take(rows).map(move |(index, item)| {
        let (tone, glyph) = match item.concern {
            Concern::Approval => (Tone::Warning, glyph::ASKING),
            concern if concern <= Concern::Alert => (Tone::Alert, glyph::WARNING),
            _ => (Tone::Warning, glyph::WARNING),
        };
        let mut keys = Phrase::default();
        if item.concern == Concern::Approval && permissions::is_offered(ui, UiAction::Answer) {
            keys = keys.gap(1).hint(ui.key(UiAction::Answer), "answer");
        } else if index == current {
            keys = keys.gap(1).hint(ui.key(UiAction::NextAttention), "go");
            keys = keys.hint(ui.key(UiAction::Acknowledge), "ack");
        }
        (phrase(tone, format!(" {glyph} {}", item.text)), keys)
    })
}

/// A line that says that new robots will be halted too, which no robot's own row can show.
fn fleet_halt(ui: &UiState) -> Option<(Phrase, Phrase)> {
    if !ui.is_fleet_halted() || ui.past.is_some() {
        return None;
    }
    // A runner may have started after the halt, or be too old to halt robots that appear later.
    let exempt = ui.fleet.runners().filter(|it| it.can_run_work() && it.fleet_halt().is_none());
    let exempt = Vec::from_iter(exempt.map(|it| &it.name));
    let text = if exempt.is_empty() {
        "all were halted, and so is any robot that appears".into()
    } else {
        let names = words::list(exempt.iter(), 3);
        format!("new robots are halted as they appear, but not on {names}")
    };
    let mut keys = Phrase::default();
    if permissions::is_offered(ui, UiAction::Release) {
        keys = keys.gap(1).hint(format!("{}release all", ui.key(UiAction::Palette)), "ends it");
    }
    Some((phrase(Tone::Alert, format!(" {} {text}", glyph::HALTED)), keys))
}

fn tip(ui: &UiState) -> Option<(Phrase, Phrase)> {
    let tips = ui.settings.tips;
    let turn = ((ui.now.mono_ms / TIP_MS) as usize).checked_rem(tips.len())?;
    let line = phrase(Tone::Key, " > ").plain(tips[turn]);
    // Tips name the default keys and describe the live screen, so otherwise they would mislead.
    let applies = ui.past.is_none() && ui.settings.keys.is_default();
    (applies && !permissions::is_read_only(ui)).then(|| (line, Phrase::default()))
}

fn pending(ui: &UiState, keys_work: bool) -> Option<(Phrase, Phrase)> {
    let oldest = ui.commands.pending_stops().next().or_else(|| ui.commands.pending().next())?;
    let waited = words::age(ui.real_now.mono_ms.saturating_sub(oldest.sent_mono_ms));
    let more = ui.commands.pending().count() - 1;
    let others = if more == 0 { String::new() } else { format!(" and {more} more") };
    let silent = oldest.waiting_names();
    let (pending, label) = (glyph::PENDING, &oldest.label);
    let text = format!(" {pending} PENDING {waited}: {label}{others}, no answer from {silent}");
    let mut keys = Phrase::default();
    if oldest.action.method().is_stop() && keys_work {
        keys = keys.gap(1).hint(ui.key(UiAction::Abandon), "abandon");
    }
    Some((phrase(Tone::Warning, text), keys))
}
