//! Which commands this console and its runners allow, and the words for why one is not allowed.

use super::prelude::*;
use crate::{planner, protocol::rpc::Role};

/// Whether the console is read-only, shows a recording, or may only watch every runner it reached.
pub fn is_read_only(ui: &UiState) -> bool {
    let mut sessions = ui.live_fleet().runners().filter_map(|r| r.session.as_ref()).peekable();
    ui.is_read_only
        || ui.event_store.is_file()
        || sessions.peek().is_some() && sessions.all(|s| s.role == Role::Watch)
}

/// Whether to offer an action: some runner would carry it out, or it needs no runner.
pub fn is_offered(ui: &UiState, act: UiAction) -> bool {
    use UiAction::*;
    // A halt can be sent to a runner that has not yet said what it allows.
    let is_speculative = matches!(act, Halt | HaltAll) && !ui.is_read_only;
    let allows = |runner: &RunnerView| {
        is_speculative && runner.session.is_none()
            || act.methods().iter().any(|method| runner.allows(*method))
    };
    match act {
        Abandon => [Halt, Pause, Cancel].iter().any(|a| is_offered(ui, *a)),
        New | Review | ExternalEditor | Undo | Revert | AddStep => is_offered(ui, Edit),
        Note => ui.live_fleet().runners().any(|runner| runner.allows(Method::LeaveNote)),
        Connect | Disconnect => !ui.event_store.is_file(),
        _ if act.methods().is_empty() => true,
        _ => (ui.past.is_none() || act.is_stop()) && ui.live_fleet().runners().any(allows),
    }
}

/// The message that says why none of `runners` can be sent any of these methods.
pub fn why_not_sent<'a>(
    runners: impl IntoIterator<Item = &'a RunnerView>,
    of: &[Method],
) -> String {
    let first = runners.into_iter().next().zip(of.first());
    let why = first.map(|(runner, method)| planner::why_not_allowed(runner, *method));
    format!("nothing was sent: {}", why.as_deref().unwrap_or("there is no runner"))
}

/// Rows can be marked only in a view whose rows a command can go to.
pub fn can_mark(ui: &UiState) -> bool {
    let has_targets = |row| !ui.view().targets(ui, row).is_empty();
    !ui.is_inside() && ui.list().rows.first().is_some_and(has_targets)
}
