//! The bottom lines: what most needs the operator now, and the keys.

use super::hints;
use crate::{
    console::{overlays::Overlay, permissions, prelude::*, views::log, widgets::attention_line},
    fleet::Concern,
};

const MESSAGE_ROWS: usize = 3;

/// One line goes above the keys: a command's fate, or else news, or else the most urgent problem.
/// Only a message that is too long for a line, or one that comes while a stop is pending, takes more.
pub fn draw(
    ui: &UiState,
    overlay: Option<&dyn Overlay>,
    targets: &Targets,
    canvas: &mut Canvas,
    area: &mut Rect,
) {
    let width = usize::from(area.width);
    let mut lines = Vec::from_iter(pending(ui, overlay.is_none()));
    if let Some((message, _)) = &ui.message {
        let text = ui.wrap(message.level.into(), &message.text, width.saturating_sub(1));
        let text = text.into_iter().take(MESSAGE_ROWS);
        lines.extend(text.map(|line| (line.indented(1), Phrase::default())));
    }
    if lines.is_empty() {
        let news = log::news(ui).map(|line| (line, Phrase::default()));
        let is_urgent =
            ui.alerts.items.first().is_some_and(|item| item.concern <= Concern::Approval);
        // The problem's line names keys that do not work while an overlay is open.
        let problem = attention(ui).filter(|_| overlay.is_none() && !ui.is_showing(ViewId::INBOX));
        lines.extend(if is_urgent { problem.or(news) } else { news.or(problem) });
    }
    lines.push(match overlay {
        _ if ui.is_armed() => {
            let text = format!(" {} again halts EVERY robot ", ui.key(UiAction::HaltAll));
            (phrase(Tone::Alarm, text), Phrase::default())
        }
        Some(overlay) => (Phrase::default().gap(1).then(overlay.hints(ui)), Phrase::default()),
        None => hints::line(ui, targets, width),
    });
    let mut foot = take_bottom(area, lines.len());
    for (left, right) in lines {
        canvas.ends(&mut foot, left, right);
    }
}

fn attention(ui: &UiState) -> Option<(Phrase, Phrase)> {
    let (item, keys) = (ui.alerts.items.get(ui.alerts.current())?, Phrase::default().gap(1));
    let keys =
        match item.concern == Concern::Approval && permissions::is_offered(ui, UiAction::Answer) {
            true => keys.hint(ui.key(UiAction::Answer), "answer"),
            false => keys
                .hint(ui.key(UiAction::NextAttention), "go")
                .hint(ui.key(UiAction::Acknowledge), "ack"),
        };
    Some((attention_line(item).indented(1), keys))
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
