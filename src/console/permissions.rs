//! Which commands this console and its runners allow, and the words for why one is not allowed.

use super::prelude::*;
use crate::{
    fleet::RunnerView,
    planner,
    protocol::{Method, rpc::Role},
};

/// Whether the console is read-only, shows a recording, or may only watch every runner it reached.
pub fn is_read_only(ui: &UiState) -> bool {
    let mut sessions = ui.live_fleet().runners().filter_map(|r| r.session.as_ref()).peekable();
    ui.is_read_only
        || ui.event_store.is_file()
        || sessions.peek().is_some() && sessions.all(|s| s.role == Role::Watch)
}

/// Whether to offer an action: some runner would carry it out, or it needs no runner.
pub fn is_offered(ui: &UiState, act: UiAction) -> bool {
    // A halt can be sent to a runner that has not yet said what it allows.
    let is_speculative = |runner: &RunnerView| {
        matches!(act, UiAction::Halt | UiAction::HaltAll)
            && runner.session.is_none()
            && !ui.is_read_only
    };
    let allows = |runner: &RunnerView| {
        is_speculative(runner) || act.methods().iter().any(|method| runner.allows(*method))
    };
    match act {
        UiAction::Abandon => {
            [UiAction::Halt, UiAction::Pause, UiAction::Cancel].iter().any(|a| is_offered(ui, *a))
        }
        UiAction::Review | UiAction::ExternalEditor | UiAction::Undo | UiAction::Revert => {
            is_offered(ui, UiAction::Edit)
        }
        UiAction::Connect | UiAction::Disconnect => !ui.event_store.is_file(),
        _ if act.methods().is_empty() => true,
        _ => (ui.past.is_none() || act.is_stop()) && ui.live_fleet().runners().any(allows),
    }
}

/// The message that says why none of `runners` can be sent any of `methods`.
pub fn obstacle<'a>(
    runners: impl IntoIterator<Item = &'a RunnerView>,
    methods: &[Method],
) -> String {
    let why = runners
        .into_iter()
        .next()
        .zip(methods.first())
        .map(|(runner, method)| planner::why_not_allowed(runner, *method));
    format!("nothing was sent: {}", why.as_deref().unwrap_or("there is no runner"))
}
