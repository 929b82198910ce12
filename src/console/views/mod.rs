//! The console's tabs. Each is one file that implements `View`, and one line in [`VIEWS`].

mod agents;
mod fleet;
mod inbox;
pub mod log;
mod map;
mod missions;
mod objectives;
mod report;

use super::state::ViewTable;

/// Every view, in the order of the tabs. The keys, help, palette and manual follow this table.
pub const VIEWS: ViewTable = &[
    &fleet::FleetTab,
    &missions::MissionsTab,
    &objectives::ObjectivesTab,
    &agents::AgentsTab,
    &log::LogTab,
    &inbox::InboxTab,
    &map::MapTab,
    &report::ReportTab,
];
