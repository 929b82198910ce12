//! What the operator has opened beneath the list: a mission's steps, an agent's story, a picture.

use std::collections::HashSet;

use super::{
    list::{MissionKey, SessionKey},
    picture::DecodedPicture,
};
use crate::{link::RunnerName, protocol::Picture};

/// The mission whose steps the operator has opened. It stays on screen even if a newer one starts.
pub struct Inspection {
    pub mission: MissionKey,
    pub step: usize,
    /// The cursor's line in the inspector, or `None` while the cursor is among the steps.
    pub line: Option<usize>,
    /// The paths of the outputs that the operator has opened.
    pub unfolded: HashSet<String>,
    /// The inspector's first visible line in the last frame.
    pub top: usize,
}

/// The selected entry of an agent's story, which is the list of its turns, messages and tool calls.
pub struct StoryCursor {
    pub session: SessionKey,
    pub seq: u64,
    /// The first visible line of the entry's details, if the operator has opened them.
    pub line: Option<usize>,
}

/// The picture that is on screen. It is still loading while `decoded` is `None`.
pub struct ShownPicture {
    pub runner: RunnerName,
    pub picture: Picture,
    pub decoded: Option<Result<DecodedPicture, String>>,
}
