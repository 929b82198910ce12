//! Parts of the screen that views and overlays draw with.

mod badges;
mod bars;
pub mod chart;
mod details;
pub mod entry;
pub mod inspector;
pub mod lane;
pub mod map;
pub mod mission;
pub mod movement;
pub mod picture;
pub mod plan;
mod plot;
pub mod story;
mod table;
pub mod times;

pub use self::{badges::*, bars::*, details::*, table::*};
