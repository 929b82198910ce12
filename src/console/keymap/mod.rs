//! The one table of actions. It drives dispatch, hints, help, the palette and the manual.

mod overrides;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
pub use overrides::Keymap;

use crate::{
    protocol::Method,
    replay::Direction::{self, Back, Forward},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Halt,
    HaltAll,
    Pause,
    Cancel,
    Abandon,
    Resume,
    Release,
    Edit,
    Budget,
    Pursue,
    Show(View),
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
    Open,
    Back,
    Mission,
    Mark,
    MarkAll,
    Filter,
    NextAttention,
    Acknowledge,
    ZoomIn,
    ZoomOut,
    Earlier,
    Later,
    Present,
    Travel(Travel),
    Copy(Copied),
    Save,
    Compare,
    Connect,
    Disconnect,
    Theme,
    Redraw,
    Suspend,
    Palette,
    Help,
    Quit,
    Review,
    ExternalEditor,
    Undo,
    Revert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Travel {
    Freeze,
    Event(Direction),
    Failure(Direction),
    End(Direction),
    Slower,
    Faster,
    GoTo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copied {
    Id,
    Error,
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Fleet,
    Missions,
    Objectives,
    Agents,
    Log,
}

impl View {
    pub const ALL: [Self; 5] =
        [Self::Fleet, Self::Missions, Self::Objectives, Self::Agents, Self::Log];

    pub fn title(self) -> &'static str {
        match self {
            Self::Fleet => "Fleet",
            Self::Missions => "Missions",
            Self::Objectives => "Objectives",
            Self::Agents => "Agents",
            Self::Log => "Log",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Stop,
    Start,
    Look,
    Timeline,
    Past,
    Explain,
    Console,
    /// These keys work only in the editor.
    Editor,
}

impl Group {
    pub fn title(self) -> &'static str {
        match self {
            Self::Stop => "Stop",
            Self::Start => "Start",
            Self::Look => "Look",
            Self::Timeline => "Timeline",
            Self::Past => "Past",
            Self::Explain => "Explain",
            Self::Console => "Console",
            Self::Editor => "Editor",
        }
    }
}

pub struct Binding {
    pub group: Group,
    pub act: Act,
    /// What the palette calls it.
    pub name: &'static str,
    /// The usual ones, as [`key_name`] spells them. [`Keymap`] has those in force.
    pub keys: &'static [&'static str],
    pub help: &'static str,
}

macro_rules! bindings {
    ($($group:ident { $($act:expr, $name:literal, $keys:expr, $help:literal;)* })*) => {
        &[$($(Binding { group: Group::$group, act: $act, name: $name, keys: &$keys, help: $help },)*)*]
    };
}

pub const BINDINGS: &[Binding] = bindings! {
    Stop {
        Act::Halt, "halt", ["H"], "Halt the robot: stop its work and refuse more";
        Act::HaltAll, "halt-all", ["F9"], "Twice: halt every robot, from anywhere";
        Act::Pause, "pause", ["p"], "Pause before the next step, retry or round";
        Act::Cancel, "cancel", ["c"], "Cancel the mission or objective";
        Act::Abandon, "abandon", ["x"], "Stop resending the stops that have no answer";
    }
    Start {
        Act::Resume, "resume", ["r"], "Resume a mission or objective, or raise a budget";
        Act::Release, "release", ["R"], "Release a halted robot; this resumes nothing";
        Act::Edit, "edit", ["e"], "Edit the mission and rerun it, from any step";
        Act::Budget, "budget", ["b"], "Give the attached agent a budget, or a fresh one";
        Act::Pursue, "pursue", ["o"], "Pursue the mission as an objective, in rounds";
    }
    Look {
        Act::Show(View::Fleet), "fleet", ["1"], "Fleet: a lane for each robot";
        Act::Show(View::Missions), "missions", ["2"], "Missions";
        Act::Show(View::Objectives), "objectives", ["3"], "Objectives and budgets";
        Act::Show(View::Agents), "agents", ["4"], "Agents: turns, tool calls, tokens and cost";
        Act::Show(View::Log), "log", ["5"], "Log: commands, alerts and link changes";
        Act::Up, "up", ["Up", "k"], "Move up";
        Act::Down, "down", ["Down", "j"], "Move down";
        Act::PageUp, "page-up", ["PageUp"], "Move up a page";
        Act::PageDown, "page-down", ["PageDown"], "Move down a page";
        Act::First, "first", ["Home", "g"], "Go to the first row";
        Act::Last, "last", ["End", "G"], "Go to the last row";
        Act::Open, "inspect", ["Enter", "Tab"], "Go in: steps, then details; fold an output";
        Act::Back, "back", ["Esc"], "Go back; clear the marks, then the filter";
        Act::Mission, "mission", ["m"], "Go to a call's mission, or to a goal's plans";
        Act::Mark, "mark", ["Space"], "Mark the row, to act on several at once";
        Act::MarkAll, "mark-all", ["*"], "Mark every row that the filter shows";
        Act::Filter, "filter", ["/"], "Filter the rows";
        Act::NextAttention, "attention", ["a"], "Jump to the next thing that needs attention";
        Act::Acknowledge, "acknowledge", ["A"], "Acknowledge it";
    }
    Timeline {
        Act::ZoomIn, "zoom-in", ["+", "="], "Zoom in";
        Act::ZoomOut, "zoom-out", ["-"], "Zoom out";
        Act::Earlier, "earlier", ["Left"], "Pan back; in the past, scrub back";
        Act::Later, "later", ["Right"], "Pan forward; in the past, scrub forward";
        Act::Present, "now", ["0"], "Snap back to now";
    }
    Past {
        Act::Travel(Travel::Freeze), "freeze", ["t"], "Freeze the view; then play, or stop playing";
        Act::Travel(Travel::Event(Back)), "prev-event", [","], "Step back one event";
        Act::Travel(Travel::Event(Forward)), "next-event", ["."], "Step forward one event";
        Act::Travel(Travel::Failure(Back)), "prev-failure", ["["], "Jump to the failure before";
        Act::Travel(Travel::Failure(Forward)), "next-failure", ["]"], "Jump to the failure after";
        Act::Travel(Travel::End(Back)), "oldest", ["{"], "Jump to the first event";
        Act::Travel(Travel::End(Forward)), "newest", ["}"], "Jump to the last event";
        Act::Travel(Travel::Slower), "slower", ["<"], "Play slower";
        Act::Travel(Travel::Faster), "faster", [">"], "Play faster";
        Act::Travel(Travel::GoTo), "goto", [], "Jump to a time: goto 14:02:11, or goto -5m";
    }
    Explain {
        Act::Copy(Copied::Id), "copy-id", ["y"], "Copy the selection's id";
        Act::Copy(Copied::Error), "copy-error", ["E"], "Copy its error";
        Act::Copy(Copied::Json), "copy-json", ["Y"], "Copy it as JSON: the mission, or the chosen step";
        Act::Save, "save", ["s"], "Save the mission, its reruns and commands to a file";
        Act::Compare, "compare", ["d"], "Compare a rerun with its original, step by step";
    }
    Console {
        Act::Palette, "palette", [":"], "Any action, target and reason: halt amr wet floor";
        Act::Help, "help", ["?"], "Keys and symbols";
        Act::Connect, "connect", [], "Add a runner: connect ssh://robot";
        Act::Disconnect, "disconnect", [], "Drop a runner from this console: disconnect yard";
        Act::Theme, "theme", [], "Change the colours: theme light";
        Act::Redraw, "redraw", ["Ctrl-L"], "Draw the whole screen again";
        Act::Suspend, "suspend", ["Ctrl-Z"], "Go to the shell; fg comes back";
        Act::Quit, "quit", ["q", "Ctrl-C"], "Quit; robots carry on";
    }
    Editor {
        Act::Review, "review", ["Ctrl-S"], "See the diff, choose the first step, and run";
        Act::ExternalEditor, "external-editor", ["Ctrl-O"], "Open the draft in $VISUAL or $EDITOR";
        Act::Undo, "undo", ["Ctrl-Z"], "Undo";
        Act::Revert, "revert", ["Ctrl-N"], "Start again from the mission as it ran";
    }
};

impl Act {
    /// A runner must allow one of these for the action to be offered. Empty if it sends nothing.
    pub fn methods(self) -> &'static [Method] {
        match self {
            Self::Halt | Self::HaltAll => &[Method::HaltRobot],
            Self::Pause => &[Method::PauseMission, Method::PauseObjective],
            Self::Cancel => &[Method::CancelMission, Method::CancelObjective],
            Self::Resume => &[Method::ResumeMission, Method::ResumeObjective],
            Self::Release => &[Method::ReleaseRobot],
            Self::Edit => &[Method::RunMission],
            Self::Budget | Self::Pursue => &[Method::CreateObjective],
            _ => &[],
        }
    }

    pub fn is_stop(self) -> bool {
        self.methods().iter().any(|method| method.is_stop())
    }
}

/// Such as `p`, `H`, `Space`, `F9` or `Ctrl-S`.
pub fn key_name(key: KeyEvent) -> String {
    let held = |modifier, name| if key.modifiers.contains(modifier) { name } else { "" };
    let (control, alt) = (held(KeyModifiers::CONTROL, "Ctrl-"), held(KeyModifiers::ALT, "Alt-"));
    let name = match key.code {
        KeyCode::Char(' ') => "Space".into(),
        KeyCode::Char(letter) if !control.is_empty() => letter.to_ascii_uppercase().into(),
        KeyCode::Char(letter) => letter.into(),
        KeyCode::F(number) => format!("F{number}"),
        other => format!("{other:?}"),
    };
    format!("{control}{alt}{name}")
}
