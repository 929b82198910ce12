//! Dialogs and panels that open over a view. The top one gets the keys, so that typed text never
//! triggers an action.

pub mod compare;
pub mod confirm;
pub mod dialog_keys;
pub mod editor;
pub mod filter;
pub mod help;
pub mod overlay;
mod pager;
pub mod palette;
mod review;
mod text_field;
