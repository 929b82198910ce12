//! Draws a picture in cells, or leaves room for the terminal's own pixels.

use image::{Pixel, Rgb, imageops};
use ratatui::style::Color;

use crate::{
    console::{picture::DecodedPicture, prelude::*},
    protocol::Picture,
};

/// From dark to light, for a screen that has no colours.
const SHADES: [char; 10] = [' ', '.', ':', '-', '=', '+', '*', '#', '%', '@'];

/// Takes what the picture needs off the right of `area`, or a line off its top for a message.
pub fn draw(
    ui: &UiState,
    canvas: &mut Canvas,
    area: &mut Rect,
    runner: &RunnerView,
    picture: Option<&Picture>,
) {
    let Some(picture) = picture.filter(|_| !area.is_empty()) else { return };
    let mut say = |canvas: &mut Canvas, tone, text: &str| {
        let lines = ui.wrap(tone, text, usize::from(area.width).saturating_sub(2));
        canvas.lines(area, lines.into_iter().map(|line| line.indented(2)));
    };
    // On a slow link, a picture takes seconds to fetch and to draw.
    let is_open = ui.inspection.is_some() || ui.story_cursor().is_some_and(|at| at.line.is_some());
    if ui.settings.low_bandwidth && !is_open {
        return say(
            canvas,
            Tone::Quiet,
            "It has a picture: open the call in the Agents view to see it.",
        );
    }
    canvas.layout.picture = Some((runner.name.clone(), picture.clone()));
    let shown = ui.picture.as_ref().filter(|shown| shown.picture == *picture);
    match shown.and_then(|shown| shown.decoded.as_ref()) {
        None => say(
            canvas,
            Tone::Quiet,
            &format!("Loading its picture, of {} kB.", picture.bytes.div_ceil(1_000)),
        ),
        Some(Err(cause)) => {
            say(canvas, Tone::Warning, &format!("Its picture cannot be shown: {cause}."))
        }
        Some(Ok(decoded)) => {
            let (width, height) = decoded.size;
            let mut caption = take_bottom(area, 1);
            let save = Phrase::default().hint(ui.key(UiAction::SavePicture), "saves it");
            canvas.ends(
                &mut caption,
                Phrase::default(),
                quiet(format!("{width}{}{height} pixels  ", glyph::TIMES)).then(save),
            );
            let columns = (2 * u32::from(area.height) * width / height.max(1))
                .min(u32::from(area.width) * 2 / 3);
            let rows = (columns * height).div_ceil(2 * width.max(1)).min(area.height.into());
            area.width -= columns as u16;
            let cells = Rect::new(area.right(), area.y, columns as u16, rows as u16)
                .intersection(canvas.buffer.area);
            match canvas.has_pixels {
                _ if cells.is_empty() => {}
                true => canvas.layout.pixels = Some(cells),
                false => paint(ui, canvas, cells, decoded),
            }
        }
    }
}

fn paint(ui: &UiState, canvas: &mut Canvas, area: Rect, picture: &DecodedPicture) {
    let pixels =
        imageops::thumbnail(&picture.thumbnail, area.width.into(), 2 * u32::from(area.height));
    let is_colourless = canvas.theme.style(Tone::Alert).fg.is_none() || ui.settings.low_bandwidth;
    let colour = |Rgb([red, green, blue]): Rgb<u8>| match ui.settings.has_true_colour {
        true => Color::Rgb(red, green, blue),
        false => Color::Indexed(nearest_of_256([red, green, blue])),
    };
    for at in area.positions() {
        let (x, y) = (u32::from(at.x - area.x), 2 * u32::from(at.y - area.y));
        let (upper, lower, cell) = (pixels[(x, y)], pixels[(x, y + 1)], &mut canvas.buffer[at]);
        if is_colourless {
            cell.set_char(SHADES[usize::from(upper.to_luma()[0]) * SHADES.len() / 256]);
        } else if ui.settings.ascii {
            cell.set_bg(colour(upper));
        } else {
            cell.set_char(glyph::UPPER_HALF).set_fg(colour(upper)).set_bg(colour(lower));
        }
    }
}

/// xterm has a cube of colours from 16, with these six levels a side, and 24 greys from 232.
fn nearest_of_256(rgb: [u8; 3]) -> u8 {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let level = |part: u8| {
        (0..6).min_by_key(|at: &u8| LEVELS[usize::from(*at)].abs_diff(part)).unwrap_or(0)
    };
    let cube = rgb.map(level);
    let grey = (rgb.iter().map(|part| u16::from(*part)).sum::<u16>() / 3).saturating_sub(3).min(230)
        as u8
        / 10;
    let error = |other: [u8; 3]| {
        std::iter::zip(rgb, other).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum::<u32>()
    };
    match error([8 + 10 * grey; 3]) < error(cube.map(|at| LEVELS[usize::from(at)])) {
        true => 232 + grey,
        false => 16 + 36 * cube[0] + 6 * cube[1] + cube[2],
    }
}
