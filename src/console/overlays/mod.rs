//! Dialogs and panels that open over a view. The top one gets the keys, so that typed text never
//! triggers an action.

mod approval;
mod call_rerun;
mod compare;
mod completion;
mod confirm;
pub mod dialog_keys;
mod editor;
mod filter;
mod glossary;
mod help;
mod inputs_editor;
mod launch;
mod new_mission;
mod note;
mod overlay;
mod pager;
mod palette;
mod review;
mod text_field;

pub use self::{
    approval::*, call_rerun::*, compare::*, confirm::*, editor::*, filter::*, help::*,
    new_mission::*, note::*, overlay::*, palette::*,
};
