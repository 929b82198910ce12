//! A grid of cells that places points of the floor. A cell is twice as tall as it is wide.

use unicode_width::UnicodeWidthChar;

use crate::{console::prelude::*, policy::Point};

/// What moves is fitted to a grid of this many metres, so that the picture does not shift with each step.
const FIT_METRES: f64 = 2.0;
const BLANK: (Tone, char) = (Tone::Normal, ' ');

pub struct Plot {
    cells: Vec<(Tone, char)>,
    width: usize,
    height: usize,
    centre: Point,
    /// The width of a cell.
    metres: f64,
}

impl Plot {
    pub fn fitting(
        area: Rect,
        fixed: impl Iterator<Item = Point>,
        moving: impl Iterator<Item = Point>,
    ) -> Self {
        let (width, height) = (usize::from(area.width).max(1), usize::from(area.height).max(1));
        let widen = |[low, high]: [Point; 2], it: Point| {
            [
                Point { x: low.x.min(it.x), y: low.y.min(it.y) },
                Point { x: high.x.max(it.x), y: high.y.max(it.y) },
            ]
        };
        let bounds =
            fixed.fold([f64::INFINITY, f64::NEG_INFINITY].map(|it| Point { x: it, y: it }), widen);
        let [low, high] = bounds;
        let outside = moving
            .filter(|it| !(low.x..=high.x).contains(&it.x) || !(low.y..=high.y).contains(&it.y));
        let around = outside.flat_map(|it| {
            let snap = |metres: f64, by: f64| ((metres / FIT_METRES).round() + by) * FIT_METRES;
            [-1.0, 1.0].map(|by| Point { x: snap(it.x, by), y: snap(it.y, by) })
        });
        let [low, high] = around.fold(bounds, widen);
        let metres =
            ((high.x - low.x) / width as f64).max((high.y - low.y) / (2 * height) as f64) * 1.02;
        let centre = Point { x: low.x.midpoint(high.x), y: low.y.midpoint(high.y) };
        Self {
            cells: vec![BLANK; width * height],
            width,
            height,
            centre,
            metres: metres.max(0.001),
        }
    }

    pub fn zoom(&mut self, towards: Point, factor: f64) {
        self.metres *= factor;
        let step = self.metres * self.height as f64 / 2.0;
        self.centre =
            Point { x: (towards.x / step).round() * step, y: (towards.y / step).round() * step };
    }

    /// The column and the row of a point, with their fractions.
    fn locate(&self, point: Point) -> (f64, f64) {
        let column = self.width as f64 / 2.0 + (point.x - self.centre.x) / self.metres;
        (column, self.height as f64 / 2.0 - (point.y - self.centre.y) / (2.0 * self.metres))
    }

    fn index(&self, (column, row): (f64, f64)) -> Option<usize> {
        let is_inside =
            (0.0..self.width as f64).contains(&column) && (0.0..self.height as f64).contains(&row);
        is_inside.then(|| row as usize * self.width + column as usize)
    }

    pub fn put(&mut self, point: Point, paint: (Tone, char)) {
        self.index(self.locate(point)).into_iter().for_each(|index| self.cells[index] = paint);
    }

    pub fn line(&mut self, from: Point, to: Point, paint: (Tone, char)) {
        let steps = (from.distance(to) / self.metres).ceil().clamp(1.0, 2_000.0);
        for share in (0..=steps as usize).map(|step| step as f64 / steps) {
            self.put(from.towards(to, share), paint);
        }
    }

    /// Draws squares of side `metres`. With `has_halves`, a cell shows its two halves apart.
    pub fn walls(&mut self, centres: &[Point], metres: f64, has_halves: bool) {
        let across = (metres / self.metres).ceil().clamp(1.0, 40.0);
        let offsets =
            (0..across as usize).map(|part| ((part as f64 + 0.5) / across - 0.5) * metres);
        for (centre, dx, dy) in itertools::iproduct!(centres, offsets.clone(), offsets) {
            let (column, row) = self.locate(Point { x: centre.x + dx, y: centre.y + dy });
            let Some(index) = self.index((column, row)) else { continue };
            let half = if row.fract() < 0.5 { glyph::UPPER_HALF } else { glyph::LOWER_HALF };
            let is_half = has_halves && [' ', half].contains(&self.cells[index].1);
            self.cells[index] = (Tone::Quiet, if is_half { half } else { glyph::SPENT });
        }
    }

    /// Writes beside a point, on a side where that hides no robot or other name, unless `must_show`.
    pub fn label(&mut self, point: Point, tone: Tone, text: &str, must_show: bool) {
        let (column, row) = self.locate(point);
        let Some(index) = self.index((column, row)) else { return };
        let letters =
            Vec::from_iter(text.chars().filter(|letter| letter.width() == Some(1)).take(16));
        let (column, length) = (column as usize, letters.len());
        let right = (column + length < self.width).then_some(index + 1);
        let sides = [right, (column >= length).then(|| index - length)];
        let background =
            [' ', glyph::WAITING, glyph::HOLD, glyph::UPPER_HALF, glyph::LOWER_HALF, glyph::SPENT];
        let is_free = |first: &usize| {
            self.cells[*first..][..length].iter().all(|it| background.contains(&it.1))
        };
        let forced = sides.into_iter().flatten().find(|_| must_show);
        if let Some(first) = sides.into_iter().flatten().find(is_free).or(forced) {
            self.cells[first..]
                .iter_mut()
                .zip(letters)
                .for_each(|(cell, letter)| *cell = (tone, letter));
        }
    }

    /// A bar with its length, such as `━━━━━━ 2 m`.
    pub fn scale(&self) -> String {
        let unit = 10_f64.powf((self.metres * 10.0).log10().floor());
        let round =
            [5.0, 2.0, 1.0].map(|it| it * unit).into_iter().find(|it| *it <= self.metres * 10.0);
        let metres = round.unwrap_or(unit);
        let bar = glyph::BAR.to_string().repeat(((metres / self.metres).round() as usize).min(10));
        format!("{bar} {} m", crate::protocol::rounded(metres))
    }

    pub fn rows(&self) -> impl Iterator<Item = Phrase> {
        self.cells.chunks(self.width).map(|row| row.iter().copied().collect())
    }
}
