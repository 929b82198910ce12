//! One MQTT 3.1.1 connection, with a clean session. Nothing that it was given outlives it.

use std::{io::ErrorKind, path::PathBuf, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::{FutureExt, SinkExt, StreamExt, stream::SplitStream};
use rumqttc::{
    Connect, ConnectReturnCode, LastWill, Packet, Publish,
    mqttbytes::{Error, v4::Codec},
};
use tokio::{net::TcpStream, sync::mpsc, task::JoinSet, time::timeout};
use tokio_util::codec::Framed;

use super::SiteUrl;
use crate::{
    clock::{self, Now},
    home::TokenSource,
    protocol::{limits, new_id},
    socket::{self, Stream},
    tls,
};

/// The broker publishes the will after one and a half times this without a packet.
const KEEP_ALIVE_S: u16 = 10;
const PING_EVERY: Duration = Duration::from_secs(3);
/// It holds a command for every runner of the largest site. What does not fit is lost.
const MAX_QUEUED: usize = 65_536;
/// A message of the protocol, and its frame and topic. The shipped `reins.conf` has the same limit.
const PACKET_BYTES: usize = limits::MESSAGE_BYTES + (4 << 10);

#[derive(Clone, Debug)]
pub struct BrokerSettings {
    pub url: SiteUrl,
    pub password: TokenSource,
    pub ca: Option<PathBuf>,
    /// The flag that sets `ca`, for messages.
    pub ca_flag: &'static str,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BrokerError {
    /// Trying again will not help until someone changes something.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Broken(String),
}

type Socket = Framed<Box<dyn Stream>, Codec>;

pub struct Broker {
    incoming: SplitStream<Socket>,
    outgoing: mpsc::Sender<Packet>,
    heard_mono_ms: u64,
    /// Writing has a task of its own, because a frozen broker can block a write for minutes.
    _writer: JoinSet<()>,
}

/// The delays between dials. Jitter spreads the runners of a site that all lost the broker at once.
pub fn backoff() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(200))
        .with_max_delay(Duration::from_secs(2))
        .without_max_times()
        .with_jitter()
        .with_jitter_seed(fastrand::u64(..))
        .build()
}

impl Broker {
    pub async fn connect(
        settings: &BrokerSettings,
        will: Option<Publish>,
    ) -> Result<Self, BrokerError> {
        let (limit, place) =
            (Duration::from_millis(limits::REDIAL_AFTER_MS), settings.url.broker());
        let silence = || format!("the broker at {place} gave no answer in {} s", limit.as_secs());
        let socket = timeout(limit, log_in(settings, will)).await;
        let (mut sink, incoming) = socket.map_err(|_| BrokerError::Broken(silence()))??.split();
        let (outgoing, mut packets) = mpsc::channel(MAX_QUEUED);
        let writing = async move {
            let (mut pings, mut batch) = (tokio::time::interval(PING_EVERY), Vec::new());
            pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    count = packets.recv_many(&mut batch, 256) => if count == 0 {
                        return drop(sink.close().await);
                    },
                    _ = pings.tick() => batch.push(Packet::PingReq),
                }
                let mut batch = futures_util::stream::iter(batch.drain(..)).map(Ok);
                if sink.send_all(&mut batch).await.is_err() {
                    return;
                }
            }
        };
        let (heard_mono_ms, _writer) = (Now::read().mono_ms, JoinSet::from_iter([writing]));
        Ok(Self { incoming, outgoing, heard_mono_ms, _writer })
    }

    pub fn send(&self, packet: Packet) {
        if self.outgoing.try_send(packet).is_err() {
            tracing::debug!("a message to the broker was dropped");
        }
    }

    /// Waits for the next message. Cancel-safe.
    pub async fn next(&mut self) -> Result<Publish, BrokerError> {
        loop {
            let packet = tokio::select! {
                biased;
                packet = self.incoming.next() => packet,
                () = clock::sleep_until(Some(self.heard_mono_ms + limits::REDIAL_AFTER_MS)) => {
                    return Err(BrokerError::Broken("the broker has stopped answering".into()));
                }
            };
            self.heard_mono_ms = Now::read().mono_ms;
            match packet {
                Some(Ok(Packet::Publish(message))) => return Ok(message),
                Some(Ok(_)) => {}
                Some(Err(Error::Io(error))) if error.kind() == ErrorKind::UnexpectedEof => {
                    return Err(BrokerError::Broken("the connection to the broker was cut".into()));
                }
                Some(Err(error)) => {
                    return Err(BrokerError::Broken(format!(
                        "the connection to the broker broke: {error}"
                    )));
                }
                None => return Err(BrokerError::Broken("the broker closed the connection".into())),
            }
        }
    }

    /// The next message, if it has arrived already.
    pub fn try_next(&mut self) -> Option<Result<Publish, BrokerError>> {
        self.next().now_or_never()
    }

    /// Sends what is queued, and waits until the broker has read it. The broker then publishes the will.
    pub async fn close(self) {
        let Self { mut incoming, outgoing, _writer, .. } = self;
        drop(outgoing);
        while let Some(Ok(_)) = incoming.next().await {}
    }
}

async fn log_in(settings: &BrokerSettings, will: Option<Publish>) -> Result<Socket, BrokerError> {
    use BrokerError::{Broken, Refused};
    let BrokerSettings { url, password: source, .. } = settings;
    let password = source.read_password().map_err(|error| Refused(error.to_string()))?;
    let advice = match &*password {
        "" => format!("it was given no password, so put that in {source}"),
        it if it.contains(['\r', '\n']) => format!("the password in {source} has several lines"),
        it if it.trim() != it => {
            format!("the password in {source} starts or ends with a space, which counts")
        }
        _ => format!("check the user's name, and the password in {source}"),
    };
    let mut hello = Connect::new(new_id("reins"));
    hello.set_login(url.user.as_str(), password);
    hello.keep_alive = KEEP_ALIVE_S;
    hello.last_will = will.map(|it| LastWill::new(it.topic, it.payload, it.qos, it.retain));
    let codec = Codec { max_incoming_size: PACKET_BYTES, max_outgoing_size: 2 * PACKET_BYTES };
    let mut socket = Framed::new(dial(settings).await?, codec);
    let (place, hint) = (url.broker(), if url.is_tls { "" } else { ", and does it want mqtts://" });
    let answer = match socket.send(Packet::Connect(hello)).await {
        Ok(()) => socket.next().await.and_then(Result::ok),
        Err(_) => None,
    };
    let Some(Packet::ConnAck(answer)) = answer else {
        return Err(Broken(format!("{place} hung up: is it an MQTT broker{hint}?")));
    };
    match answer.code {
        ConnectReturnCode::Success => Ok(socket),
        ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => {
            Err(Refused(format!("the broker at {place} refused {}: {advice}", url.user)))
        }
        code => Err(Broken(format!("the broker at {place} turned the connection down: {code:?}"))),
    }
}

async fn dial(settings: &BrokerSettings) -> Result<Box<dyn Stream>, BrokerError> {
    let BrokerSettings { url, ca, ca_flag, .. } = settings;
    let place = url.broker();
    let stream =
        TcpStream::connect((&*url.host, url.port)).await.and_then(socket::with_low_latency);
    let stream = stream.map_err(|error| {
        BrokerError::Broken(format!("{error}: is a broker listening at {place}?"))
    })?;
    if !url.is_tls {
        return Ok(Box::new(stream));
    }
    let advice = tls::ErrorAdvice { ca_flag, if_plain: "if that broker has no TLS, use mqtt://" };
    match tls::connect(stream, &url.host, ca.as_deref(), advice).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(tls::ConnectError::Refused(cause)) => {
            Err(BrokerError::Refused(format!("the broker at {place}: {cause}")))
        }
        Err(tls::ConnectError::Broken(cause)) => {
            Err(BrokerError::Broken(format!("the broker at {place}: {cause}")))
        }
    }
}
