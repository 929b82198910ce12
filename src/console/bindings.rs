//! The table of actions and default keys. It drives input, hints, help, the palette and the manual.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::{
    protocol::Method,
    replay::Direction::{self, Back, Forward},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UiAction {
    Halt,
    HaltAll,
    Pause,
    Cancel,
    Abandon,
    Resume,
    Release,
    Lock,
    Unlock,
    Override,
    Edit,
    Budget,
    Pursue,
    New,
    Answer,
    Deny,
    Ask,
    AskOff,
    Step,
    Steer,
    Show(ViewId),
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
    Note,
    Sort,
    Reverse,
    ZoomIn,
    ZoomOut,
    Earlier,
    Later,
    Present,
    Travel(Travel),
    Copy(CopyKind),
    Save,
    SavePicture,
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
    AddStep,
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
pub enum CopyKind {
    Id,
    Error,
    Json,
}

/// Identifies a view. The string is also its action's name in the palette and the configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewId(pub &'static str);

/// Only a view that other code opens by name needs a constant here.
impl ViewId {
    pub const FLEET: Self = Self("fleet");
    pub const MISSIONS: Self = Self("missions");
    pub const OBJECTIVES: Self = Self("objectives");
    pub const AGENTS: Self = Self("agents");
    pub const LOG: Self = Self("log");
    pub const INBOX: Self = Self("inbox");
    pub const MAP: Self = Self("map");
}

/// The fixed facts about a view.
pub struct ViewInfo {
    pub id: ViewId,
    pub title: &'static str,
    pub keys: &'static [&'static str],
    /// The action's line in the help, the palette and the manual.
    pub help: &'static str,
    /// What the screen says when it has no rows.
    pub when_empty: &'static str,
}

/// A section of the help and of the manual's table. The variant's name is the heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyGroup {
    Stop,
    Start,
    Look,
    Supervise,
    Timeline,
    Past,
    Locks,
    Explain,
    Console,
    /// These keys work only in the editor.
    Editor,
}

#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub group: KeyGroup,
    pub act: UiAction,
    /// The action's name in the palette and in the configuration file.
    pub name: &'static str,
    /// The default keys, as [`key_name`] spells them. `Keymap` adds the user's changes.
    pub keys: &'static [&'static str],
    pub help: &'static str,
}

macro_rules! bindings {
    ($($group:ident { $($act:expr, $name:literal, $keys:expr, $help:literal;)* })*) => {
        &[$($(Binding { group: KeyGroup::$group, act: $act, name: $name, keys: &$keys, help: $help },)*)*]
    };
}

/// Every action but those that open a view, which come from the table of views.
pub const BINDINGS: &[Binding] = bindings! {
    Stop {
        UiAction::Halt, "halt", ["H"], "Halt the robot: stop its work and refuse more";
        UiAction::HaltAll, "halt-all", ["F9"], "Twice: halt every robot, from anywhere";
        UiAction::Pause, "pause", ["p"], "Pause before the next step, retry or round";
        UiAction::Cancel, "cancel", ["c"], "Cancel the mission or objective";
        UiAction::Abandon, "abandon", ["x"], "Stop resending the stops that have no answer";
    }
    Start {
        UiAction::Resume, "resume", ["r"], "Resume a mission or objective, or raise a budget";
        UiAction::Release, "release", ["R"], "Release a halted robot; this resumes nothing";
        UiAction::New, "new", ["n"], "Start a new mission on the marked robots";
        UiAction::Edit, "edit", ["e"], "Edit the mission and rerun it, from any step";
        UiAction::Budget, "budget", ["b"], "Give the attached agent a budget, or a fresh one";
        UiAction::Pursue, "pursue", ["o"], "Pursue the mission as an objective, in rounds";
    }
    Look {
        UiAction::Up, "up", ["Up", "k"], "Move up";
        UiAction::Down, "down", ["Down", "j"], "Move down";
        UiAction::PageUp, "page-up", ["PageUp"], "Move up a page";
        UiAction::PageDown, "page-down", ["PageDown"], "Move down a page";
        UiAction::First, "first", ["Home", "g"], "Go to the first row";
        UiAction::Last, "last", ["End", "G"], "Go to the last row";
        UiAction::Open, "inspect", ["Enter", "Tab"], "Go in: steps, then details; fold an output";
        UiAction::Back, "back", ["Esc"], "Go back; clear the marks, then the filter";
        UiAction::Mission, "mission", ["m"], "Go to a call's mission, or to a goal's plans";
        UiAction::Mark, "mark", ["Space"], "Mark the row, to act on several at once";
        UiAction::MarkAll, "mark-all", ["*"], "Mark every row that the filter shows";
        UiAction::Filter, "filter", ["/"], "Filter the rows: word, !word, robot:amr, battery<20";
        UiAction::Sort, "sort", ["O"], "Order the robots by the next column: sort battery";
        UiAction::Reverse, "reverse", ["I"], "Invert the order of the robots";
        UiAction::NextAttention, "attention", ["a"], "Jump to the next thing that needs attention";
        UiAction::Acknowledge, "acknowledge", ["A"], "Acknowledge it, for every console";
        UiAction::Note, "note", ["i"], "Leave a note in the inbox, for the next shift";
    }
    Supervise {
        UiAction::Answer, "answer", ["v"], "See a waiting request; allow, edit or deny it";
        UiAction::Deny, "deny", [], "Deny a robot's request: deny amr too fast";
        UiAction::Steer, "steer", ["S"], "Cancel, tell the agent why, and let it go on";
        UiAction::Step, "step", ["N"], "Run only the next step of a paused mission";
        UiAction::Ask, "ask", ["w"], "Make the agent wait for approval before it acts";
        UiAction::AskOff, "ask-off", ["W"], "Let the agent act without approval again";
    }
    Timeline {
        UiAction::ZoomIn, "zoom-in", ["+", "="], "Zoom in";
        UiAction::ZoomOut, "zoom-out", ["-"], "Zoom out";
        UiAction::Earlier, "earlier", ["Left"], "Pan back; in the past, scrub back";
        UiAction::Later, "later", ["Right"], "Pan forward; in the past, scrub forward";
        UiAction::Present, "now", ["0"], "Snap back to now";
    }
    Past {
        UiAction::Travel(Travel::Freeze), "freeze", ["t"], "Freeze the view; then play, or stop playing";
        UiAction::Travel(Travel::Event(Back)), "prev-event", [","], "Step back one event";
        UiAction::Travel(Travel::Event(Forward)), "next-event", ["."], "Step forward one event";
        UiAction::Travel(Travel::Failure(Back)), "prev-failure", ["["], "Jump to the failure before";
        UiAction::Travel(Travel::Failure(Forward)), "next-failure", ["]"], "Jump to the failure after";
        UiAction::Travel(Travel::End(Back)), "oldest", ["{"], "Jump to the first event";
        UiAction::Travel(Travel::End(Forward)), "newest", ["}"], "Jump to the last event";
        UiAction::Travel(Travel::Slower), "slower", ["<"], "Play slower";
        UiAction::Travel(Travel::Faster), "faster", [">"], "Play faster";
        UiAction::Travel(Travel::GoTo), "goto", [], "Jump to a time: goto 14:02:11, or goto -5m";
    }
    // These come after the views, so that `:l` is still the log in the palette, and locks no robot.
    Locks {
        UiAction::Lock, "lock", ["L"], "Halt the robot, so that only you can release it";
        UiAction::Unlock, "unlock", [], "Take your lock off, and leave the robot halted";
        UiAction::Override, "override", [], "Release in spite of locks: override amr REASON";
    }
    Explain {
        UiAction::Copy(CopyKind::Id), "copy-id", ["y"], "Copy the selection's id";
        UiAction::Copy(CopyKind::Error), "copy-error", ["E"], "Copy its error";
        UiAction::Copy(CopyKind::Json), "copy-json", ["Y"], "Copy it as JSON: the mission, or the chosen step";
        UiAction::Save, "save", ["s"], "Save the mission, its reruns and commands to a file";
        UiAction::SavePicture, "save-picture", ["D"], "Download the picture that is on screen to a file";
        UiAction::Compare, "compare", ["d"], "Compare a rerun with its original, step by step";
    }
    Console {
        UiAction::Palette, "palette", [":"], "Any action, target and reason: halt amr wet floor";
        UiAction::Help, "help", ["?"], "Keys, words and symbols";
        UiAction::Connect, "connect", [], "Add a runner: connect ssh://robot";
        UiAction::Disconnect, "disconnect", [], "Drop a runner from this console: disconnect yard";
        UiAction::Theme, "theme", [], "Change the colours: theme light";
        UiAction::Redraw, "redraw", ["Ctrl-L"], "Draw the whole screen again";
        UiAction::Suspend, "suspend", ["Ctrl-Z"], "Go to the shell; fg comes back";
        UiAction::Quit, "quit", ["q", "Ctrl-C"], "Quit; robots carry on";
    }
    Editor {
        UiAction::Review, "review", ["Ctrl-S"], "See the diff, choose the first step, and run";
        UiAction::ExternalEditor, "external-editor", ["Ctrl-O"], "Open the draft in $VISUAL or $EDITOR";
        UiAction::AddStep, "add-step", ["Ctrl-T"], "Add a step at the end; Tab completes a name";
        UiAction::Undo, "undo", ["Ctrl-Z"], "Undo";
        UiAction::Revert, "revert", ["Ctrl-N"], "Start again from the mission as it ran";
    }
};

impl UiAction {
    /// The protocol methods that the action sends. It is offered if a runner allows any of them.
    pub fn methods(self) -> &'static [Method] {
        match self {
            Self::Halt | Self::HaltAll => &[Method::HaltRobot],
            Self::Pause => &[Method::PauseMission, Method::PauseObjective],
            Self::Cancel => &[Method::CancelMission, Method::CancelObjective],
            Self::Resume => &[Method::ResumeMission, Method::ResumeObjective],
            Self::Release => &[Method::ReleaseRobot],
            Self::Lock => &[Method::LockRobot],
            Self::Unlock => &[Method::UnlockRobot],
            Self::Override => &[Method::OverrideLocks],
            Self::Edit => &[Method::RunMission],
            Self::Budget | Self::Pursue => &[Method::CreateObjective],
            Self::Answer => &[Method::Approve],
            Self::Deny => &[Method::Deny],
            Self::Ask => &[Method::RequireApproval],
            Self::AskOff => &[Method::WaiveApproval],
            Self::Step => &[Method::StepMission],
            Self::Steer => &[Method::SteerMission, Method::SteerRobot],
            _ => &[],
        }
    }

    pub fn is_stop(self) -> bool {
        self.methods().iter().any(|method| method.is_stop())
    }
}

/// The name of a key, such as `p`, `H`, `Space`, `F9` or `Ctrl-S`.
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
