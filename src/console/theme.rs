//! Themes. Views give each text a [`Tone`], such as `Warning`, and the theme gives its
//! style.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
};

use color_eyre::eyre::Result;
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::{protocol::Level, text};

const EMBEDDED: [(&str, &str); 6] = [
    (Theme::DEFAULT, include_str!("../../themes/terminal.toml")),
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    ("colour-blind", include_str!("../../themes/colour-blind.toml")),
    (Theme::COLOURLESS, include_str!("../../themes/monochrome.toml")),
];

const COLOURS: &str = "a colour is 0 to 255, \"#rrggbb\", or one of black, red, green, yellow, \
                       blue, magenta, cyan, gray, dark-gray, white, light-red and so on";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Normal,
    Quiet,
    Strong,
    Active,
    Good,
    Warning,
    Alert,
    Alarm,
    Selected,
    Key,
    Past,
}

impl From<Level> for Tone {
    fn from(level: Level) -> Self {
        match level {
            Level::Info => Self::Normal,
            Level::Warning => Self::Warning,
            Level::Alert => Self::Alert,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { fg = \"red\", bold = true }")]
struct StyleSpec {
    fg: Option<Colour>,
    bg: Option<Colour>,
    bold: bool,
    dim: bool,
    underlined: bool,
    reversed: bool,
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct Colour(Color);

impl TryFrom<toml::Value> for Colour {
    type Error = &'static str;

    fn try_from(written: toml::Value) -> Result<Self, Self::Error> {
        let text = written.as_str().map_or_else(|| written.to_string(), String::from);
        text.parse().map(Self).map_err(|_| COLOURS)
    }
}

impl StyleSpec {
    fn style(self) -> Style {
        let mut style = Style::new();
        (style.fg, style.bg) = (self.fg.map(|fg| fg.0), self.bg.map(|bg| bg.0));
        style.add_modifier.set(Modifier::BOLD, self.bold);
        style.add_modifier.set(Modifier::DIM, self.dim);
        style.add_modifier.set(Modifier::UNDERLINED, self.underlined);
        style.add_modifier.set(Modifier::REVERSED, self.reversed);
        style
    }
}

#[derive(Clone, Debug)]
pub struct Theme(HashMap<Tone, Style>);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub enum ThemeError {
    /// The message lists the themes that exist.
    NoSuchName(String),
    /// The message names the file and the line.
    Mistake(String),
}

impl Default for Theme {
    fn default() -> Self {
        Self::embedded(Self::DEFAULT).unwrap_or(Self(HashMap::new()))
    }
}

impl Theme {
    pub const DEFAULT: &str = "terminal";
    pub const COLOURLESS: &str = "monochrome";

    fn embedded(name: &str) -> Option<Self> {
        let (_, text) = EMBEDDED.iter().find(|(embedded, _)| *embedded == name)?;
        Self(HashMap::new()).overlaid(text).ok()
    }

    fn overlaid(mut self, text: &str) -> Result<Self, toml::de::Error> {
        let specs: HashMap<Tone, StyleSpec> = toml::from_str(text)?;
        self.0.extend(specs.into_iter().map(|(tone, spec)| (tone, spec.style())));
        Ok(self)
    }

    /// Loads `themes/NAME.toml` from the configuration's folder. Tones that the file leaves out
    /// come from the built-in theme of that name, or else from the default theme.
    pub fn load(name: &str, configuration: &Path) -> Result<Self, ThemeError> {
        let path = folder(configuration).join(format!("{name}.toml"));
        match (text::read_small_file(&path), Self::embedded(name)) {
            (Ok(text), embedded) => embedded.unwrap_or_default().overlaid(&text).map_err(|error| {
                let line = text::line_at(&text, error.span().unwrap_or_default().start);
                let message = error.message().trim();
                ThemeError::Mistake(format!("{}:{line}: {message}", path.display()))
            }),
            (Err(error), _) if error.kind() != io::ErrorKind::NotFound => {
                Err(ThemeError::Mistake(error.to_string()))
            }
            (Err(_), Some(embedded)) => Ok(embedded),
            (Err(_), None) => Err(ThemeError::NoSuchName(format!(
                "no theme is called `{name}`; there are {}",
                Self::names(configuration).join(", ")
            ))),
        }
    }

    pub fn names(configuration: &Path) -> Vec<String> {
        let files = std::fs::read_dir(folder(configuration)).into_iter().flatten().flatten();
        let own = files
            .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned()));
        let embedded = EMBEDDED.iter().map(|(name, _)| name.to_string());
        Vec::from_iter(embedded.chain(own).collect::<BTreeSet<_>>())
    }

    pub fn style(&self, tone: Tone) -> Style {
        self.0.get(&tone).copied().unwrap_or_default()
    }
}

fn folder(configuration: &Path) -> PathBuf {
    configuration.join("themes")
}
