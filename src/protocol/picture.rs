//! The pictures in the results of calls and steps. Events name them, and `picture` fetches one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Picture {
    pub picture_id: String,
    pub mime_type: String,
    /// The size of the image file.
    pub bytes: usize,
}

impl Picture {
    pub fn new(mime_type: &str, base64: &str) -> Self {
        let mime_type = mime_type[..mime_type.floor_char_boundary(super::limits::ID_BYTES)].into();
        let bytes = base64.trim_end_matches('=').len() * 3 / 4;
        Self { picture_id: super::new_id("pic"), mime_type, bytes }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PictureQuery {
    pub picture_id: String,
    /// Where to begin in the file's base64 text.
    #[serde(default)]
    pub offset: usize,
    pub max_bytes: usize,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PicturePage {
    /// A part of the file's base64 text.
    pub data: String,
    /// The `offset` of the next part, if there is one.
    pub next: Option<usize>,
}
