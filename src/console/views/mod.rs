//! The console's tabs. Each is one file that implements `View`, and one line in [`VIEWS`].

mod agents;
mod fleet;
pub mod log;
mod missions;
mod objectives;

use super::state::ViewTable;

/// Every view, in the order of the tabs. The keys, help, palette and manual follow this table.
pub const VIEWS: ViewTable = &[
    &fleet::FleetTab,
    &missions::MissionsTab,
    &objectives::ObjectivesTab,
    &agents::AgentsTab,
    &log::LogTab,
];
