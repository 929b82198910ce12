//! A bar chart of counts over a period.

use std::ops::Range;

use super::times;
use crate::console::prelude::*;

/// Draws `counts`, which divide `period` equally, as a panel with the time beneath the bars.
pub fn draw(
    ui: &UiState,
    canvas: &mut Canvas,
    area: Rect,
    (title, tone): (&str, Tone),
    counts: &[usize],
    period: Range<Millis>,
) {
    let mut inside = canvas.framed(area, false);
    let most = counts.iter().copied().max().unwrap_or(0);
    let part = words::duration(period.end.abs_diff(period.start) / counts.len().max(1) as u64);
    canvas.rule(&mut inside, strong(title), quiet(format!("at most {most} in {part}")));
    let [from, to] =
        [period.start, period.end].map(|at| quiet(format!(" {} ", times::brief(ui, at))));
    canvas.ends(&mut take_bottom(&mut inside, 1), from, to);
    let (rows, width) = (usize::from(inside.height), usize::from(inside.width).saturating_sub(2));
    for row in (0..rows).rev() {
        let bars = (0..width).map(|column| {
            let count = counts.get(column * counts.len() / width).copied().unwrap_or(0);
            (tone, words::bar((count * rows).saturating_sub(row * most), most))
        });
        canvas.line(&mut inside, Phrase::from_iter(bars).indented(1));
    }
}
