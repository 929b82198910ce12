//! Views name roles, and a theme says how each looks.

use std::collections::HashMap;

use ratatui::style::{Modifier, Style};
use serde::Deserialize;

use crate::protocol::Level;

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
#[serde(default, deny_unknown_fields)]
struct Look {
    fg: Option<String>,
    bg: Option<String>,
    bold: bool,
    dim: bool,
    reversed: bool,
}

pub struct Theme(HashMap<Tone, Style>);

impl Theme {
    pub fn terminal() -> Self {
        let looks: HashMap<Tone, Look> =
            toml::from_str(include_str!("../../themes/terminal.toml")).unwrap_or_default();
        Self(looks.into_iter().map(|(tone, look)| (tone, look.style())).collect())
    }

    pub fn style(&self, tone: Tone) -> Style {
        self.0.get(&tone).copied().unwrap_or_default()
    }
}

impl Look {
    fn style(self) -> Style {
        let mut style = Style::new();
        style.fg = self.fg.and_then(|name| name.parse().ok());
        style.bg = self.bg.and_then(|name| name.parse().ok());
        style.add_modifier.set(Modifier::BOLD, self.bold);
        style.add_modifier.set(Modifier::DIM, self.dim);
        style.add_modifier.set(Modifier::REVERSED, self.reversed);
        style
    }
}
