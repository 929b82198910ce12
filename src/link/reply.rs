//! Reads a runner's reply to a request.

use serde::de::DeserializeOwned;

use crate::protocol::{Refusal, RefusalCode, rpc::Message};

/// A result that cannot be read counts as a refusal.
pub fn result<T: DeserializeOwned>(message: Message) -> Result<T, Refusal> {
    match (message.error, message.result) {
        (Some(error), _) => Err(error.into()),
        (None, result) => result
            .unwrap_or_default()
            .read()
            .map_err(|error| RefusalCode::Other.because(error.to_string())),
    }
}
