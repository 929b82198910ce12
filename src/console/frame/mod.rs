//! Draws one whole frame: the header, the footer, the current view and the top overlay.

mod advice;
mod banner;
mod footer;
mod header;
mod hints;
mod welcome;

use ratatui::buffer::Buffer;

use super::{layout::Layout, overlays::Overlay, prelude::*};

pub fn draw(ui: &UiState, overlay: Option<&dyn Overlay>) -> (Buffer, Layout) {
    let mut area = Rect::new(0, 0, ui.size.width, ui.size.height);
    let mut buffer = Buffer::empty(area);
    let (theme, charset) = (&ui.settings.theme, ui.charset());
    let canvas = &mut Canvas { buffer: &mut buffer, theme, charset, layout: Layout::default() };
    banner::draw(ui, canvas, &mut area);
    header::draw_alarm(ui, canvas, &mut area);
    footer::draw(ui, overlay, canvas, &mut area);
    header::draw(ui, canvas, &mut area);
    if ui.fleet.runners().len() == 0 {
        welcome::no_runner(canvas, area);
    } else if ui.list().rows.is_empty() {
        welcome::no_rows(ui, canvas, area);
    } else {
        ui.view().draw(ui, canvas, area);
    }
    if let Some(overlay) = overlay {
        overlay.draw(ui, canvas, area);
    }
    if ui.settings.low_bandwidth {
        canvas.shorten_rules();
    }
    // A slow link gets ASCII too, since a symbol takes three bytes and its substitute takes one.
    canvas.finish(ui.settings.ascii || ui.settings.low_bandwidth);
    let layout = std::mem::take(&mut canvas.layout);
    (buffer, layout)
}
