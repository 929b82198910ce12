//! A terminal operator console for robot missions.

mod clock;
mod link;
mod protocol;
mod text;

#[cfg(test)]
mod testing;
