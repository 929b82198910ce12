//! Draws one whole frame: the header, the footer, the current view and the top overlay.

mod advice;
mod banner;
mod footer;
mod header;
mod hints;
mod welcome;

use ratatui::buffer::Buffer;

use super::{layout::Layout, overlays::Overlay, prelude::*};

/// The hints and the advice go by this many of the selection's robots.
const HINTED_ROWS: usize = 32;

pub fn draw(ui: &UiState, overlay: Option<&dyn Overlay>) -> (Buffer, Layout) {
    let mut area = Rect::new(0, 0, ui.size.width, ui.size.height);
    let mut buffer = Buffer::empty(area);
    let (theme, charset) = (&ui.settings.theme, ui.charset());
    let is_plain = ui.settings.ascii || ui.settings.low_bandwidth;
    let has_pixels = ui.settings.pictures.is_some() && overlay.is_none() && !is_plain;
    let canvas =
        &mut Canvas { buffer: &mut buffer, theme, charset, layout: Layout::default(), has_pixels };
    banner::draw(ui, canvas, &mut area);
    header::draw_alarm(ui, canvas, &mut area);
    let targets = ui.first_selected_targets(HINTED_ROWS);
    footer::draw(ui, overlay, &targets, canvas, &mut area);
    header::draw(ui, canvas, &mut area);
    // The advice names keys that do not work while an overlay is open.
    let advice = if overlay.is_none() { advice::lines(ui, &targets) } else { Vec::new() };
    let mut beneath = take_bottom(&mut area, advice.len());
    if ui.fleet.runners().len() == 0 {
        welcome::no_runner(canvas, area);
    } else if ui.list().rows.is_empty() {
        let mut area = area;
        ui.view().draw_empty(ui, canvas, &mut area);
        welcome::no_rows(ui, canvas, area);
    } else {
        ui.view().draw(ui, canvas, area);
    }
    // The advice is about the selection, so it goes inside a panel of details that is just above it.
    let is_above = |panel: &Rect| panel.width == area.width && panel.bottom() == area.bottom();
    if let Some((panel, _)) = canvas.layout.panels.iter_mut().find(|(panel, _)| is_above(panel)) {
        panel.height += beneath.height;
        beneath = Rect { x: panel.x + 1, y: beneath.y - 1, width: panel.width - 2, ..beneath };
    }
    for line in advice {
        let room = usize::from(beneath.width).saturating_sub(ui.width_of(&line.next_move) + 1);
        canvas.line(&mut beneath, line.state.clipped(room).gap(1).then(line.next_move));
    }
    if !ui.settings.low_bandwidth {
        canvas.draw_borders();
    }
    if let Some(overlay) = overlay {
        overlay.draw(ui, canvas, area);
    }
    if ui.settings.low_bandwidth {
        canvas.shorten_rules();
    }
    // A slow link gets ASCII too, since a symbol takes three bytes and its substitute takes one.
    canvas.finish(is_plain);
    let layout = std::mem::take(&mut canvas.layout);
    (buffer, layout)
}
