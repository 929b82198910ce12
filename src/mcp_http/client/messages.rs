//! Reads the messages in a response, which is either one JSON body or a stream of server-sent events.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream::BoxStream};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    Response,
    body::{Bytes, Incoming},
};
use sse_stream::{Sse, SseByteStream};

use super::failure::Failure;
use crate::{lines::MAX_LINE_BYTES, mcp_http::headers};

pub enum Messages {
    Json(Option<Incoming>),
    Events(BoxStream<'static, Result<Sse, Failure>>),
}

/// Where to take up a stream of events again, and how long the server wants reins to wait first.
#[derive(Clone, Default)]
pub struct Bookmark {
    pub event_id: Option<String>,
    pub retry: Option<Duration>,
}

impl Messages {
    pub fn of(response: Response<Incoming>) -> Result<Self, Failure> {
        let (head, body) = response.into_parts();
        if headers::has_type(&head.headers, headers::EVENT_STREAM) {
            Ok(Self::Events(events(body)))
        } else if headers::has_type(&head.headers, headers::JSON) {
            Ok(Self::Json(Some(body)))
        } else {
            let kind = headers::text(&head.headers, "content-type").unwrap_or("no content");
            let cause = format!("answered HTTP {} with {kind}, which is not MCP", head.status);
            Err(Failure::OutcomeUnknown(cause))
        }
    }

    /// The next message as one line, or `None` at the end of the response.
    pub async fn next(&mut self, bookmark: &mut Bookmark) -> Result<Option<Bytes>, Failure> {
        match self {
            Self::Json(body) => {
                let Some(body) = body.take() else { return Ok(None) };
                match Limited::new(body, MAX_LINE_BYTES).collect().await {
                    Ok(body) => Ok(Some(one_line(body.to_bytes().into()))),
                    Err(error) if error.is::<LengthLimitError>() => Err(Failure::too_large()),
                    Err(error) => Err(Failure::cut(error)),
                }
            }
            Self::Events(events) => {
                while let Some(Sse { event, data, id, retry }) = events.next().await.transpose()? {
                    bookmark.event_id = id.or(bookmark.event_id.take());
                    bookmark.retry = retry.map(Duration::from_millis).or(bookmark.retry);
                    let is_message = matches!(event.as_deref(), None | Some("" | "message"));
                    if let Some(data) = data.filter(|data| is_message && !data.trim().is_empty()) {
                        return Ok(Some(one_line(data.into())));
                    }
                }
                Ok(None)
            }
        }
    }
}

/// A stream may last for ever, so the limit is on the bytes of each event.
fn events(body: Incoming) -> BoxStream<'static, Result<Sse, Failure>> {
    let in_event = Arc::new(AtomicUsize::new(0));
    let counted = in_event.clone();
    let chunks = body.into_data_stream().map(move |chunk| {
        let chunk = chunk.map_err(std::io::Error::other)?;
        // Comments keep an idle stream alive, and the parser does not store them.
        let is_comment = chunk.starts_with(b":") && chunk.trim_ascii_end().len() < 80;
        let bytes = if is_comment && counted.load(Relaxed) == 0 { 0 } else { chunk.len() };
        match counted.fetch_add(bytes, Relaxed) + bytes > MAX_LINE_BYTES {
            true => Err(std::io::Error::from(std::io::ErrorKind::FileTooLarge)),
            false => Ok(chunk),
        }
    });
    let events = SseByteStream::new(chunks).map(move |event| {
        let is_too_large = in_event.swap(0, Relaxed) > MAX_LINE_BYTES;
        event.map_err(|error| if is_too_large { Failure::too_large() } else { Failure::cut(error) })
    });
    events.boxed()
}

/// In JSON, a line break can only be white space.
fn one_line(mut json: Vec<u8>) -> Bytes {
    json.truncate(json.trim_ascii_end().len());
    if let Some(at) = memchr::memrchr2(b'\n', b'\r', &json) {
        json[..=at].iter_mut().filter(|it| matches!(it, b'\n' | b'\r')).for_each(|it| *it = b' ');
    }
    json.into()
}
