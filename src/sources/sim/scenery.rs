//! What the simulated warehouse looks like: its map, and a camera's view of a shelf.

use std::io::Cursor;

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{ImageFormat, Rgb, RgbImage};
use itertools::Itertools;

use super::world::{BENCH, FLOOR, Point, RACK, SHELF};
use crate::protocol::FloorMap;

const CELL_METRES: f64 = 0.1;
/// The walls stand this far outside the floor that robots can reach.
const MARGIN_METRES: f64 = 0.6;

/// The furniture is drawn beside the places where robots stop. It does not block them.
pub fn floor_map() -> Option<FloorMap> {
    let [width, height] = [FLOOR.x, FLOOR.y]
        .map(|side| ((side + 2.0 * MARGIN_METRES) / CELL_METRES).round() as usize);
    let furniture = [(SHELF, -0.9), (BENCH, 0.9), (RACK, 0.9)];
    let cells = (0..height).cartesian_product(0..width).map(|(row, column)| {
        let [x, y] = [column, row].map(|cells| (cells as f64 + 0.5) * CELL_METRES - MARGIN_METRES);
        let covers =
            |(at, dy): &(Point, f64)| (x - at.x).abs() < 0.9 && (y - at.y - dy).abs() < 0.2;
        let is_wall = [0, height - 1].contains(&row) || [0, width - 1].contains(&column);
        if is_wall || furniture.iter().any(covers) { 100 } else { 0 }
    });
    let (frame, corner) = ("map".into(), -MARGIN_METRES);
    let map = FloorMap {
        frame,
        resolution: CELL_METRES,
        x: corner,
        y: corner,
        width,
        ..Default::default()
    };
    map.with_cells(&Vec::from_iter(cells))
}

/// A PNG file, as base64 text, of a shelf with a box, a can and a glass that has fallen off it.
pub fn camera_frame() -> String {
    let colour = |x: u32, y: u32| match (x, y) {
        (14..50, 22..52) if x.abs_diff(32) < 3 => [226, 200, 150],
        (14..50, 22..52) => [190, 140, 80],
        (66..82, 28..52) if (36..44).contains(&y) => [240, 240, 240],
        (66..82, 28..52) => [205, 45, 45],
        (_, 52..58) | (4..10 | 150..156, 58..100) => [110, 80, 55],
        (100..130, 100..112) => [150, 215, 240],
        (_, 92..) => [95, 98, 104],
        _ => [205, 208, 212].map(|light| light - (y / 2) as u8),
    };
    let mut file = Cursor::new(Vec::new());
    // Writing to memory cannot fail.
    let _ =
        RgbImage::from_fn(160, 120, |x, y| Rgb(colour(x, y))).write_to(&mut file, ImageFormat::Png);
    BASE64_STANDARD.encode(file.into_inner())
}
