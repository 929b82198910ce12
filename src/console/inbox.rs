//! Acknowledges items of the inbox and leaves notes, on the runners, so that other consoles see them.

use super::{cache::CacheStamp, navigate, permissions, prelude::*, tracker::Intent};
use crate::{
    fleet::{Attention, Concern},
    protocol::limits,
};

/// In the inbox, acts on the marked or selected rows. Elsewhere, on the item that the footer shows.
pub fn acknowledge(ui: &mut UiState) {
    let of_row = |row: &Row| match row {
        Row::Custom(key) => ui.alerts.items.iter().find(|item| *item.key == *key.name),
        _ => None,
    };
    let items: Vec<Attention> = match ui.is_showing(ViewId::INBOX) {
        true => ui.list().chosen().into_iter().filter_map(of_row).cloned().collect(),
        false => Vec::from_iter(ui.alerts.items.get(ui.alerts.current()).cloned()),
    };
    let Some(last) = items.last() else {
        let is_halt = |row: &Row| matches!(row, Row::Custom(key) if ui.alerts.find(&key.name).is_some_and(|it| it.concern == Concern::Halted));
        let text = match ui.list().selected().is_some_and(is_halt) {
            true => "a halt stays here until it is released",
            false => "nothing here needs attention",
        };
        return ui.say(Level::Info, text);
    };
    let mut is_shared = true;
    for item in &items {
        ui.alerts.acknowledge(item);
        let runners = item.runners.iter().filter_map(|(name, _)| ui.fleet.runner(name));
        let runners = runners.filter(|runner| item.concern.is_shared() && runner.is_heard(ui.now));
        let intent = Intent::new(
            Action::Acknowledge { key: item.key.clone() },
            "acknowledge".into(),
            runners,
        );
        is_shared &= intent.as_ref().is_some_and(|intent| intent.to.len() == item.runners.len());
        intent
            .into_iter()
            .for_each(|intent| drop(ui.send(intent, Some(&words::brief(&item.text)))));
    }
    let scope = if is_shared { "" } else { " on this console only" };
    ui.say(Level::Info, format!("acknowledged{scope}: {}", last.text));
    if ui.is_showing(ViewId::INBOX) {
        // The row moves down among the acknowledged ones, and the selection stays with the open ones.
        let is_next = |row: &&Row| of_open(ui, row) && !ui.list().chosen().contains(row);
        let (before, after) = ui.list().rows.split_at(ui.list().cursor().unwrap_or(0));
        let next = after.iter().chain(before.iter().rev()).find(is_next).cloned();
        next.into_iter().for_each(|row| ui.list_mut().select(row));
        navigate::clear_marks(ui);
    }
    ui.cache.attention = CacheStamp::default();
}

fn of_open(ui: &UiState, row: &Row) -> bool {
    matches!(row, Row::Custom(key) if ui.alerts.items.iter().any(|item| *item.key == *key.name))
}

/// Sends the note to every runner, since the next shift may connect to any of them.
pub fn leave_note(ui: &mut UiState, text: &str) -> Result<(), String> {
    if text.len() > limits::NOTE_BYTES {
        return Err(format!("nothing was sent: a note has at most {} bytes", limits::NOTE_BYTES));
    }
    let heard = ui.live_fleet().runners().filter(|runner| runner.is_heard(ui.real_now));
    let intent = Intent::new(Action::LeaveNote {}, "note".into(), heard);
    let why_not = || permissions::why_not_sent(ui.live_fleet().runners(), &[Method::LeaveNote]);
    ui.send(intent.ok_or_else(why_not)?, Some(text));
    Ok(())
}
