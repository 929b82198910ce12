//! Parts of the screen that views and overlays draw with.

pub mod badges;
pub mod bars;
pub mod details;
pub mod entry;
pub mod inspector;
pub mod mission;
pub mod movement;
pub mod plan;
pub mod story;
pub mod table;
pub mod times;
