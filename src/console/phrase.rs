//! A line of styled text that is safe to send to a terminal, and its layout in cells.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{glyph, layout::ClickTarget, theme::Tone};
use crate::text;

/// Text is cut at this length before layout, so that one huge value cannot slow a frame.
const MAX_BYTES: usize = 8 << 10;
/// No real grapheme is longer than this, and a pile of combining marks would flood a slow link.
const MAX_GRAPHEME_BYTES: usize = 64;

/// The characters that the terminal may be sent. Escapes make text wider, so whatever measures or
/// wraps text needs to know this.
#[derive(Clone, Copy, PartialEq)]
pub enum Charset {
    Unicode,
    Ascii,
}

impl Charset {
    /// For `Ascii`, writes each other character as a JSON escape, unless `keep` is true for it.
    pub fn escape(self, text: &str, keep: impl Fn(char) -> bool) -> Cow<'_, str> {
        if self == Self::Unicode || text.is_ascii() {
            return text.into();
        }
        let unit = |unit: &u16| format!("\\u{unit:04x}");
        let escape = |letter: char| match letter.is_ascii() || keep(letter) {
            true => letter.to_string(),
            false => letter.encode_utf16(&mut [0; 2]).iter().map(unit).collect(),
        };
        text.chars().map(escape).collect()
    }

    /// Escapes all but the console's own symbols, which get one-cell substitutes after drawing.
    pub fn spell(self, text: &str) -> Cow<'_, str> {
        self.escape(text, |symbol| glyph::in_ascii(symbol).is_some())
    }
}

/// One line of cleaned text, and what a click on its row means. It is clipped and padded only when
/// it is measured or drawn, since that depends on the [`Charset`].
#[derive(Clone, Debug, Default)]
pub struct Phrase {
    parts: Vec<PhrasePart>,
    pub click: Option<ClickTarget>,
}

#[derive(Clone, Debug)]
enum PhrasePart {
    Text(Tone, String),
    /// At most this many cells of a phrase. With a tone, spaces in that tone fill the rest.
    Fitted(Vec<PhrasePart>, usize, Option<Tone>),
}

type TextRun<'a> = (Tone, Cow<'a, str>);

pub fn phrase(tone: Tone, text: impl AsRef<str>) -> Phrase {
    Phrase::default().and(tone, text)
}

pub fn plain(text: impl AsRef<str>) -> Phrase {
    phrase(Tone::Normal, text)
}

pub fn quiet(text: impl AsRef<str>) -> Phrase {
    phrase(Tone::Quiet, text)
}

pub fn strong(text: impl AsRef<str>) -> Phrase {
    phrase(Tone::Strong, text)
}

/// Removes whatever a terminal would act on, and cuts text that is too long to lay out.
pub fn sanitize(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_BYTES)];
    let mut clean = text::clean(kept);
    let is_too_long = |grapheme: &str| grapheme.len() > MAX_GRAPHEME_BYTES;
    if clean.len() > MAX_GRAPHEME_BYTES
        && !clean.is_ascii()
        && clean.graphemes(true).any(is_too_long)
    {
        let graphemes = clean.graphemes(true).map(|one| if is_too_long(one) { "�" } else { one });
        clean = String::from_iter(graphemes).into();
    }
    let mut sanitize = clean.into_owned();
    sanitize.extend((kept.len() < text.len()).then_some(glyph::MORE));
    sanitize
}

impl Phrase {
    pub fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        self.parts.push(PhrasePart::Text(tone, sanitize(text.as_ref())));
        self
    }

    pub fn plain(self, text: impl AsRef<str>) -> Self {
        self.and(Tone::Normal, text)
    }

    pub fn quiet(self, text: impl AsRef<str>) -> Self {
        self.and(Tone::Quiet, text)
    }

    pub fn then(mut self, rest: Self) -> Self {
        self.parts.extend(rest.parts);
        Self { click: self.click.or(rest.click), ..self }
    }

    pub fn on_click(self, target: ClickTarget) -> Self {
        Self { click: Some(target), ..self }
    }

    pub fn gap(self, cells: usize) -> Self {
        self.and(Tone::Normal, " ".repeat(cells))
    }

    pub fn indented(self, cells: usize) -> Self {
        Self::default().gap(cells).then(self)
    }

    pub fn hint(self, key: impl AsRef<str>, does: &str) -> Self {
        self.and(Tone::Key, key).and(Tone::Normal, format!(" {does}  "))
    }

    /// Appends `cell` in exactly `width` cells, and then a space.
    pub fn column(mut self, cell: Self, width: usize) -> Self {
        self.parts.push(PhrasePart::Fitted(cell.parts, width, Some(Tone::Normal)));
        Self { click: self.click.or(cell.click), ..self }.gap(1)
    }

    pub fn clipped(self, width: usize) -> Self {
        Self { parts: vec![PhrasePart::Fitted(self.parts, width, None)], ..self }
    }

    pub fn in_tone(mut self, tone: Tone) -> Self {
        set_tone(&mut self.parts, tone);
        self
    }

    pub fn width(&self, charset: Charset) -> usize {
        width_of(&self.runs(usize::MAX, charset))
    }

    /// The text to draw in at most `width` cells, in runs of one tone.
    pub fn runs(&self, width: usize, charset: Charset) -> Vec<TextRun<'_>> {
        lay_out(&self.parts, width, charset)
    }
}

fn set_tone(parts: &mut [PhrasePart], new: Tone) {
    for part in parts {
        match part {
            PhrasePart::Text(tone, _) => *tone = new,
            PhrasePart::Fitted(inner, _, padding) => {
                set_tone(inner, new);
                *padding = padding.and(Some(new));
            }
        }
    }
}

fn width_of(runs: &[TextRun]) -> usize {
    runs.iter().map(|(_, text)| text.width()).sum()
}

/// Text that is wider than `width` is cut, and ends in an ellipsis.
fn lay_out(parts: &[PhrasePart], width: usize, charset: Charset) -> Vec<TextRun<'_>> {
    let mut runs = Vec::with_capacity(parts.len());
    for part in parts {
        match part {
            PhrasePart::Text(tone, text) => runs.push((*tone, charset.spell(text))),
            PhrasePart::Fitted(inner, width, padding) => {
                let inner = lay_out(inner, *width, charset);
                let spaces = || " ".repeat(width.saturating_sub(width_of(&inner))).into();
                let padding = padding.map(|tone| (tone, spaces()));
                runs.extend(inner.into_iter().chain(padding));
            }
        }
    }
    if width == usize::MAX || width_of(&runs) <= width {
        return runs;
    }
    let Some(mut room) = width.checked_sub(1) else { return Vec::new() };
    let mut overflows = |text: &str| room.checked_sub(text.width()).map(|n| room = n).is_none();
    let cut = runs.iter().enumerate().find_map(|(index, (_, text))| {
        let (at, _) = text.grapheme_indices(true).find(|(_, grapheme)| overflows(grapheme))?;
        Some((index, format!("{}{}", &text[..at], glyph::MORE)))
    });
    if let Some((index, text)) = cut {
        runs.truncate(index + 1);
        runs[index].1 = text.into();
    }
    runs
}

impl FromIterator<(Tone, char)> for Phrase {
    fn from_iter<I: IntoIterator<Item = (Tone, char)>>(cells: I) -> Self {
        let mut parts: Vec<(Tone, String)> = Vec::new();
        for (tone, cell) in cells {
            match parts.last_mut() {
                Some((last, text)) if *last == tone => text.push(cell),
                _ => parts.push((tone, cell.into())),
            }
        }
        parts.into_iter().fold(Self::default(), |phrase, (tone, text)| phrase.and(tone, text))
    }
}
