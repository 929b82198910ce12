//! An occupancy grid, made small enough to be an event.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A terminal shows fewer cells than this, so a larger grid is made coarser.
const MAX_SIDE: usize = 200;
/// Nav2's default: a cell is occupied from this probability, in percent.
const OCCUPIED_FROM: i8 = 65;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FloorMap {
    pub frame: String,
    /// The side of a cell, in metres.
    pub resolution: f64,
    /// `x` and `y` are the outer corner of the first cell.
    pub x: f64,
    pub y: f64,
    /// The direction of a row, in radians anticlockwise from the x axis.
    pub heading: f64,
    /// How many cells a row has.
    pub width: usize,
    /// The cells row by row, as the lengths of runs that are in turn clear and occupied.
    pub runs: Vec<usize>,
}

impl FloorMap {
    /// Fills in `runs` from ROS's probabilities. A merged cell is occupied if any of its parts is.
    pub fn with_cells(self, cells: &[i8]) -> Option<Self> {
        let is_sound = self.resolution > 0.0
            && [self.resolution, self.x, self.y, self.heading].iter().all(|it| it.is_finite());
        let height = cells.len().checked_div(self.width).filter(|rows| *rows > 0 && is_sound)?;
        let merged = self.width.max(height).div_ceil(MAX_SIDE);
        let width = self.width.div_ceil(merged);
        let mut coarse = vec![false; width * height.div_ceil(merged)];
        for (row, cells) in cells.chunks_exact(self.width).enumerate() {
            for column in cells.iter().positions(|cell| *cell >= OCCUPIED_FROM) {
                coarse[row / merged * width + column / merged] = true;
            }
        }
        let first = (coarse.first() == Some(&true)).then_some(0);
        let runs = first.into_iter().chain(coarse.chunk_by(PartialEq::eq).map(<[_]>::len));
        let resolution = self.resolution * merged as f64;
        Some(Self { resolution, width, runs: runs.collect(), ..self })
    }

    /// The centre of each occupied cell, in metres.
    pub fn occupied(&self) -> impl Iterator<Item = (f64, f64)> {
        let runs = self.runs.iter().enumerate();
        let cells = runs.flat_map(|(index, length)| std::iter::repeat_n(index % 2 == 1, *length));
        let (sin, cos) = self.heading.sin_cos();
        cells.take(MAX_SIDE * MAX_SIDE).positions(|is_occupied| is_occupied).map(move |index| {
            let [along, across] = [index % self.width.max(1), index / self.width.max(1)]
                .map(|cells| (cells as f64 + 0.5) * self.resolution);
            (self.x + along * cos - across * sin, self.y + along * sin + across * cos)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(width: usize) -> FloorMap {
        FloorMap { resolution: 0.5, x: -1.0, width, ..FloorMap::default() }
    }

    #[test]
    fn only_occupied_cells_are_kept_and_a_turned_grid_is_placed_rightly() {
        let map = grid(3).with_cells(&[100, 0, -1, 64, 65, 100]).unwrap();
        assert_eq!(map.runs, [0, 1, 3, 2]);
        assert_eq!(Vec::from_iter(map.occupied()), [(-0.75, 0.25), (-0.25, 0.75), (0.25, 0.75)]);
        let turned = FloorMap { heading: std::f64::consts::FRAC_PI_2, ..map };
        let (x, y) = turned.occupied().last().unwrap();
        assert!((x + 1.75).abs() < 1e-9 && (y - 1.25).abs() < 1e-9, "{x} {y}");
    }

    #[test]
    fn a_large_grid_is_made_coarser_without_losing_a_thin_wall() {
        let mut cells = vec![0; 1_000 * 1_000];
        cells[1_000 * 7 + 999] = 100;
        let map = grid(1_000).with_cells(&cells).unwrap();
        assert_eq!((map.width, map.resolution), (200, 2.5));
        assert_eq!(Vec::from_iter(map.occupied()), [(497.75, 3.75)]);
        assert_eq!(grid(0).with_cells(&cells), None);
    }
}
