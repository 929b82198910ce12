//! A terminal operator console for robot missions.

mod clock;
mod draft;
mod fleet;
mod link;
mod protocol;
mod text;

#[cfg(test)]
mod testing;
