//! `reins [RUNNER…]`: opens the console on live runners.

use clap::CommandFactory;
use color_eyre::eyre::Result;

use super::{Cli, Failure, runners};
use crate::{
    config::Config,
    console::{self, Keymap, PictureProtocol, Settings, Theme, ThemeError, ViewId},
    draft::near_miss,
    link::{Address, SyncDetail},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The runners to show, each as a name, ws://HOST:PORT, wss://HOST:PORT, ssh://[USER@]HOST[:PORT][/NAME], or a whole site as mqtts://USER@HOST[:PORT]/SITE [default: all configured and local runners, including those that start later]
    #[arg(value_name = "RUNNER")]
    runners: Vec<Address>,
    #[command(flatten)]
    access: runners::ConnectionFlags,
    #[command(flatten)]
    options: ConsoleFlags,
}

/// The flags of every command that opens the console.
#[derive(clap::Args, Default)]
#[group(skip)]
pub struct ConsoleFlags {
    /// Ring the terminal's bell when something new needs attention
    #[arg(long)]
    bell: bool,
    /// Use this theme: terminal, dark, light, high-contrast, colour-blind, monochrome, or one of your own
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
    /// Draw with ASCII characters only
    #[arg(long)]
    ascii: bool,
    /// Send the terminal under 600 bytes a second, so that a 9,600 baud line keeps up
    #[arg(long)]
    low_bandwidth: bool,
    /// Do not capture the mouse, so that you can select text in the terminal
    #[arg(long)]
    no_mouse: bool,
}

impl ConsoleFlags {
    /// Combines the flags with the configuration file. A flag takes precedence.
    pub fn settings(&self, config: &Config) -> Result<Settings, Failure> {
        let written = &config.console;
        Ok(Settings {
            operator: config.operator(),
            bell: self.bell || written.bell,
            tips: &[],
            view: ViewId::FLEET,
            theme: self.theme(config).map_err(Failure::usage)?,
            folder: config.folder.clone(),
            keys: keymap(config).map_err(Failure::usage)?,
            pictures: PictureProtocol::of_terminal(variable),
            has_true_colour: variable("COLORTERM")
                .is_some_and(|it| it == "truecolor" || it == "24bit"),
            ascii: self.ascii || written.ascii || !is_locale_utf8(),
            low_bandwidth: self.low_bandwidth || written.low_bandwidth,
            no_mouse: self.no_mouse || written.mouse == Some(false),
        })
    }

    fn theme(&self, config: &Config) -> Result<Theme> {
        let is_colourless = variable("NO_COLOR").is_some();
        let chosen = self.theme.as_deref().or(is_colourless.then_some(Theme::COLOURLESS));
        let Some(written) = config.console.theme.as_ref().filter(|_| chosen.is_none()) else {
            return Ok(Theme::load(chosen.unwrap_or(Theme::DEFAULT), &config.folder)?);
        };
        Theme::load(written.get_ref(), &config.folder).map_err(|error| match error {
            ThemeError::NoSuchName(message) => config.error_at(written.span(), &message),
            mistake => mistake.into(),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Containers and serial logins often set no locale at all, although their terminal is UTF-8.
fn is_locale_utf8() -> bool {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
    locale.is_none_or(|locale| locale.to_lowercase().replace('-', "").contains("utf8"))
}

fn keymap(config: &Config) -> Result<Keymap> {
    let written = Vec::from_iter(&config.console.keys);
    let overrides =
        written.iter().map(|(name, keys)| (&**name.get_ref(), keys.get_ref().as_slice()));
    let keymap = Settings::default().keys.with(&Vec::from_iter(overrides));
    keymap.map_err(|mistake| config.error_at(written[mistake.place].0.span(), &mistake.message))
}

/// An unknown command, such as `reins stop`, is parsed as a runner's name and fails to connect.
/// This rewrites that error to suggest the command that was probably meant.
fn suggest_command(first: Option<Address>, failure: Failure) -> Failure {
    let (Some(Address::Named(word)), Failure::Unreachable(cause)) = (first, &failure) else {
        return failure;
    };
    let cli = Cli::command();
    let meant = match word.as_str() {
        "stop" | "estop" | "e-stop" | "kill" | "abort" => Some("halt --all"),
        "status" | "list" => Some("ls"),
        word => near_miss(word, cli.get_subcommands().map(clap::Command::get_name)),
    };
    match meant {
        Some(meant) => Failure::Usage(format!(
            "`{word}` is no command or runner, so nothing was done; did you mean `reins {meant}`?"
        )),
        None => Failure::Unreachable(format!("{cause}\n`reins --help` lists the commands")),
    }
}

pub async fn run(Arguments { runners, access, options }: Arguments) -> Result<(), Failure> {
    let config = runners::configuration()?;
    // Check the settings first, so that a mistake is reported before ssh asks for a password.
    let settings = options.settings(&config)?;
    let first = runners.first().cloned();
    let mut links = runners::connect(runners, &access, &config, SyncDetail::Console)
        .map_err(|failure| suggest_command(first, failure))?;
    runners::log_in(&links).await?;
    links.add_dead_runners().await;
    Ok(console::run(links, settings).await?)
}
