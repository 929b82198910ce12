//! The console's tabs. Each is one file that implements [`View`], and one line in [`VIEWS`].

mod agents;
mod fleet;
pub mod log;
mod missions;
mod objectives;

use super::state::View;

/// Every view, in the order of the tabs. The keys, help, palette and manual follow this table.
pub const VIEWS: &[&dyn View] = &[
    &fleet::FleetTab,
    &missions::MissionsTab,
    &objectives::ObjectivesTab,
    &agents::AgentsTab,
    &log::LogTab,
];
