//! Parts of the screen that views and overlays draw with.

mod badges;
mod bars;
mod details;
pub mod entry;
pub mod inspector;
pub mod mission;
pub mod movement;
pub mod plan;
pub mod story;
mod table;
pub mod times;

pub use self::{badges::*, bars::*, details::*, table::*};
