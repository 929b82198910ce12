//! The driver for rosbridge, over `ws://` or `wss://`.

mod codec;

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use codec::Codec;
use color_eyre::eyre::{Result, bail, eyre};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{
        ClientRequestBuilder, Error, Message as Frame, http::Uri, protocol::WebSocketConfig,
    },
};

use super::{
    driver::{DriverCommand, DriverEvent},
    map::{self, MapSender},
    messages::OccupancyGrid,
    task::EventSender,
};
use crate::{
    socket::{self, Stream},
    tls,
};

/// This is enough for a grid of 4,000 cells a side, as JSON.
const LARGE_BYTES: usize = 64 << 20;
const LINK_AGENT: &str = concat!("reins/", env!("CARGO_PKG_VERSION"));
const TLS_ADVICE: tls::ErrorAdvice = tls::ErrorAdvice {
    ca_flag: "--ros-ca",
    if_plain: "if that bridge has no certificate, use ws://",
};

/// Dials the bridge, and runs the connection until it fails or `commands` is closed.
pub async fn drive(
    url: Uri,
    ca: Option<PathBuf>,
    mut commands: mpsc::Receiver<DriverCommand>,
    events: EventSender,
) {
    let (mut sink, mut frames) =
        match dial(url, ca.as_deref(), LINK_AGENT, socket::websocket_config()).await {
            Ok(socket) => socket.split(),
            Err(error) => return events.send(DriverEvent::Lost(format!("{error:#}"))).await,
        };
    events.send(DriverEvent::Connected).await;
    let codec = Mutex::new(Codec::default());
    let codec = || codec.lock().unwrap_or_else(PoisonError::into_inner);
    let writing = async {
        while let Some(command) = commands.recv().await {
            let frames = codec().encode(command);
            for frame in frames {
                sink.send(frame).await?;
            }
        }
        Ok(())
    };
    let reading = async {
        while let Some(frame) = frames.next().await {
            let event = codec().decode(frame?);
            let found = codec().map_topic.take().map(DriverEvent::MapFound);
            for event in event.into_iter().chain(found) {
                events.send(event).await;
            }
            // Yield, or a burst of buffered frames would delay writing a stop.
            tokio::task::yield_now().await;
        }
        Ok(())
    };
    let ended: Result<(), Error> = tokio::select! {
        biased;
        ended = writing => ended,
        ended = reading => ended,
    };
    if let Err(error) = &ended {
        tracing::debug!(%error, "the connection to rosbridge broke");
    }
    let cause = match ended {
        Err(Error::Capacity(_)) => {
            let cause = "the bridge sent a message over the limit of 4 MiB";
            events.send(DriverEvent::Unreadable(cause.into())).await;
            cause.into()
        }
        Err(Error::Utf8(_)) => "the bridge sent text that is not UTF-8".into(),
        _ => "the connection was closed".into(),
    };
    events.send(DriverEvent::Lost(cause)).await;
}

/// Follows the occupancy grid on `topic` until the connection fails.
pub async fn read_maps(url: Uri, ca: Option<&Path>, topic: &str, maps: &MapSender) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Published {
        msg: OccupancyGrid,
    }
    let mut socket = dial_for_large_messages(url, ca, LINK_AGENT).await?;
    let subscribe = serde_json::json!({ "op": "subscribe", "topic": topic, "queue_length": 1,
        "type": "nav_msgs/msg/OccupancyGrid", "throttle_rate": map::PERIOD.as_millis() });
    socket.send(subscribe.to_string().into()).await?;
    while let Some(frame) = socket.next().await {
        let (Frame::Text(text), maps) = (frame?, maps.clone()) else { continue };
        let read = move || serde_json::from_str(&text).map(|it: Published| it.msg.send_to(&maps));
        tokio::task::spawn_blocking(read).await??;
    }
    Ok(())
}

pub type BridgeSocket = WebSocketStream<Box<dyn Stream>>;

/// Dials a connection that can carry maps and camera frames.
pub async fn dial_for_large_messages(
    url: Uri,
    ca: Option<&Path>,
    user_agent: &str,
) -> Result<BridgeSocket> {
    let config = socket::websocket_config().max_write_buffer_size(2 * LARGE_BYTES);
    dial(
        url,
        ca,
        user_agent,
        config.max_message_size(Some(LARGE_BYTES)).max_frame_size(Some(LARGE_BYTES)),
    )
    .await
}

async fn dial(
    url: Uri,
    ca: Option<&Path>,
    user_agent: &str,
    config: WebSocketConfig,
) -> Result<BridgeSocket> {
    let stream = socket::connect(&url)
        .await
        .map_err(|error| eyre!("{error}; is rosbridge listening there?"))?;
    let stream: Box<dyn Stream> = match socket::is_tls(&url) {
        false => Box::new(stream),
        true => match tls::connect(stream, socket::bare_host(&url), ca, TLS_ADVICE).await {
            Ok(stream) => Box::new(stream),
            Err(tls::ConnectError::Refused(cause) | tls::ConnectError::Broken(cause)) => {
                bail!(cause)
            }
        },
    };
    let login = url.authority().and_then(|it| Some(it.as_str().rsplit_once('@')?.0));
    let login = login.map(|login| {
        BASE64_STANDARD.encode(Vec::from_iter(percent_encoding::percent_decode_str(login)))
    });
    let mut request = ClientRequestBuilder::new(url).with_header("User-Agent", user_agent);
    if let Some(login) = login {
        request = request.with_header("Authorization", format!("Basic {login}"));
    }
    match client_async_with_config(request, stream, Some(config)).await {
        Ok((socket, _)) => Ok(socket),
        Err(Error::Http(response)) => {
            Err(eyre!("it answered HTTP {}; is this rosbridge?", response.status()))
        }
        Err(_) => {
            Err(eyre!("its answer was no WebSocket; is this rosbridge, and does it want wss://?"))
        }
    }
}
