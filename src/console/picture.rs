//! Decodes a picture, and encodes it for a terminal that can draw real pixels.

use std::{io::Cursor, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{ImageError, ImageFormat, ImageReader, Limits, RgbImage};
use ratatui::layout::Rect;

const MAX_SIDE: u32 = 8_192;
const MAX_DECODED_BYTES: u64 = 64 << 20;
/// The longest side of the copy that cells are drawn from, and of the one that a terminal is sent.
const THUMBNAIL_SIDE: u32 = 200;
const SENT_SIDE: u32 = 640;
/// The kitty protocol takes its base64 text in pieces of at most this size.
const KITTY_CHUNK: usize = 4_096;

#[derive(Debug)]
pub struct DecodedPicture {
    /// The file as the agent got it.
    pub file: Arc<[u8]>,
    pub extension: &'static str,
    pub size: (u32, u32),
    pub thumbnail: RgbImage,
    png_base64: String,
}

/// Fails with the words for the operator. It can take a second, so call it off the console's thread.
pub fn decode(base64: &str) -> Result<DecodedPicture, String> {
    let file = BASE64_STANDARD.decode(base64.trim()).map_err(|_| "its data is not base64")?;
    let read = || {
        let mut reader = ImageReader::new(Cursor::new(&file)).with_guessed_format()?;
        let mut limits = Limits::default();
        (limits.max_image_width, limits.max_image_height) = (Some(MAX_SIDE), Some(MAX_SIDE));
        limits.max_alloc = Some(MAX_DECODED_BYTES);
        reader.limits(limits);
        let extension = if reader.format() == Some(ImageFormat::Png) { "png" } else { "jpg" };
        let whole = reader.decode()?;
        let size = (whole.width(), whole.height());
        let [thumbnail, sent] = [THUMBNAIL_SIDE, SENT_SIDE]
            .map(|side| whole.thumbnail(side.min(size.0), side.min(size.1)).into_rgb8());
        let mut png = Cursor::new(Vec::new());
        sent.write_to(&mut png, ImageFormat::Png)?;
        let png_base64 = BASE64_STANDARD.encode(png.into_inner());
        Ok(DecodedPicture { file: file.as_slice().into(), extension, size, thumbnail, png_base64 })
    };
    read().map_err(|error| match error {
        ImageError::Limits(_) => {
            "it is over the limit of 8192 pixels a side, or 64 MiB decoded".into()
        }
        ImageError::Unsupported(_) => "it is neither JPEG nor PNG".into(),
        other => format!("it is broken: {other}"),
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PictureProtocol {
    Kitty,
    ITerm2,
}

impl PictureProtocol {
    /// Judges by the environment. tmux and screen pass neither protocol on.
    pub fn of_terminal(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let is = |name, values: &[&str]| variable(name).is_some_and(|it| values.contains(&&*it));
        let term = variable("TERM")?;
        match term.as_str() {
            _ if term.starts_with("tmux")
                || term.starts_with("screen")
                || variable("TMUX").is_some() =>
            {
                None
            }
            "xterm-kitty" | "xterm-ghostty" => Some(Self::Kitty),
            _ if is("TERM_PROGRAM", &["iTerm.app", "WezTerm"])
                || is("LC_TERMINAL", &["iTerm2"]) =>
            {
                Some(Self::ITerm2)
            }
            _ => None,
        }
    }

    /// The sequence that draws the picture over these cells, and leaves the cursor where it was.
    pub fn draw(self, picture: &DecodedPicture, Rect { x, y, width, height }: Rect) -> String {
        let data = &picture.png_base64;
        let image = match self {
            Self::ITerm2 => {
                format!("\x1b]1337;File=inline=1;width={width};height={height}:{data}\x07")
            }
            Self::Kitty => String::from_iter((0..data.len()).step_by(KITTY_CHUNK).map(|from| {
                // `q=2` keeps the terminal from answering, since an answer would be read as keys.
                let keys = format!("a=T,f=100,C=1,q=2,c={width},r={height},");
                let (keys, to) =
                    (if from == 0 { &*keys } else { "" }, data.len().min(from + KITTY_CHUNK));
                format!("\x1b_G{keys}m={};{}\x1b\\", u8::from(to < data.len()), &data[from..to])
            })),
        };
        format!("\x1b7\x1b[{};{}H{image}\x1b8", y + 1, x + 1)
    }

    /// The sequence that removes the picture, if painting over its cells would not.
    pub fn erase(self) -> &'static str {
        if self == Self::Kitty { "\x1b_Ga=d,d=A,q=2\x1b\\" } else { "" }
    }
}
