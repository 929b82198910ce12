//! HTTP/1.1 connections to the server. Each carries one request at a time, so no call waits for another.

use std::{sync::Mutex, time::Duration};

use http_body_util::{BodyExt, Full, Limited, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Method, Request, Response,
    body::{Bytes, Incoming},
    client::conn::http1::{self, SendRequest},
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT},
};
use hyper_util::rt::TokioIo;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{Instant, timeout},
};

use super::failure::Failure;
use crate::{
    mcp_http::{ServerUrl, headers, locked},
    socket::{self, Stream},
    tls::{self, ConnectError, ErrorAdvice},
};

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// Node.js and uvicorn close a connection that is idle for 5 seconds. A request that met that close
/// could not be sent again, because it might have run.
const REUSE_WITHIN: Duration = Duration::from_secs(2);
const MAX_IDLE: usize = 8;
/// A call may rightly be silent for minutes, so only TCP can tell that the server's machine has gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(10))
    .with_interval(Duration::from_secs(5))
    .with_retries(3);
const ERROR_BODY_BYTES: usize = 64 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(2);
const TLS_ADVICE: ErrorAdvice =
    ErrorAdvice { ca_flag: "the variable SSL_CERT_FILE", if_plain: "try http://" };

type Body = UnsyncBoxBody<Bytes, std::convert::Infallible>;

/// Dropping this hangs up.
pub struct Connection {
    requests: SendRequest<Body>,
    idle_since: Instant,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Connection {
    fn is_usable(&self) -> bool {
        !self.requests.is_closed() && self.idle_since.elapsed() < REUSE_WITHIN
    }
}

pub struct Outgoing {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Dropped when the body has been written.
    pub written: Option<oneshot::Sender<()>>,
}

impl Outgoing {
    pub fn new(method: Method, headers: HeaderMap, body: impl Into<Bytes>) -> Self {
        Self { method, headers, body: body.into(), written: None }
    }
}

pub struct Connections {
    pub url: ServerUrl,
    idle: Mutex<Vec<Connection>>,
}

impl Connections {
    pub fn new(url: ServerUrl) -> Self {
        Self { url, idle: Mutex::default() }
    }

    pub async fn take(&self) -> Result<Connection, Failure> {
        let idle = std::iter::from_fn(|| locked(&self.idle).pop()).find(Connection::is_usable);
        match idle {
            Some(connection) => Ok(connection),
            None => self.dial().await,
        }
    }

    async fn dial(&self) -> Result<Connection, Failure> {
        let dialled = timeout(DIAL_TIMEOUT, self.handshake()).await;
        let dialled = dialled.unwrap_or_else(|_| Err("no answer in 10 seconds".into()));
        dialled.map_err(|cause| Failure::NotDelivered(format!("cannot be reached: {cause}")))
    }

    /// Takes back a connection whose response has been read to its end.
    pub fn keep(&self, connection: Connection) {
        let mut idle = locked(&self.idle);
        idle.retain(Connection::is_usable);
        if idle.len() < MAX_IDLE {
            idle.push(Connection { idle_since: Instant::now(), ..connection });
        }
    }

    async fn handshake(&self) -> Result<Connection, String> {
        let tcp = socket::connect(&self.url.uri).await.map_err(|error| error.to_string())?;
        SockRef::from(&tcp).set_tcp_keepalive(&KEEPALIVE).map_err(|error| error.to_string())?;
        let stream: Box<dyn Stream> = match socket::is_tls(&self.url.uri) {
            false => Box::new(tcp),
            true => match tls::connect(tcp, self.url.host(), None, TLS_ADVICE).await {
                Ok(stream) => Box::new(stream),
                Err(ConnectError::Refused(cause) | ConnectError::Broken(cause)) => {
                    return Err(cause);
                }
            },
        };
        let (requests, driving) =
            http1::handshake(TokioIo::new(stream)).await.map_err(|error| error.to_string())?;
        let mut driver = JoinSet::new();
        driver.spawn(driving);
        Ok(Connection { requests, idle_since: Instant::now(), _driver: driver })
    }

    /// Sends a request, on `connection` if that is still good. Only a success is `Ok`.
    pub async fn send(
        &self,
        connection: Option<Connection>,
        outgoing: Outgoing,
    ) -> Result<(Response<Incoming>, Connection), Failure> {
        let mut connection = match connection.filter(Connection::is_usable) {
            Some(connection) => connection,
            None => self.take().await?,
        };
        if connection.requests.ready().await.is_err() {
            connection = self.dial().await?;
        }
        let in_session = outgoing.headers.contains_key(headers::SESSION);
        let request = self.request(outgoing);
        let request =
            request.map_err(|error| Failure::NotDelivered(format!("was not asked: {error}")))?;
        let response = connection.requests.send_request(request).await.map_err(Failure::cut)?;
        if response.status().is_success() {
            return Ok((response, connection));
        }
        let (head, body) = response.into_parts();
        let body =
            timeout(ERROR_BODY_TIMEOUT, Limited::new(body, ERROR_BODY_BYTES).collect()).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default().to_bytes();
        Err(Failure::of_status(head.status, &head.headers, &body, in_session))
    }

    fn request(&self, outgoing: Outgoing) -> hyper::http::Result<Request<Body>> {
        let Outgoing { method, headers: own, body, written } = outgoing;
        let (uri, length) = (&self.url.uri, body.len());
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut request = Request::builder()
            .uri(format!("{}{query}", uri.path()))
            .header(HOST, self.url.authority())
            .header(USER_AGENT, concat!("reins/", env!("CARGO_PKG_VERSION")))
            .header(ACCEPT, "application/json, text/event-stream");
        if method == Method::POST {
            request = request.header(CONTENT_TYPE, headers::JSON).header("content-length", length);
        }
        if let Some(authorization) = &self.url.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        // hyper drops the body once it has taken the last of it, and `written` goes with it.
        let body = Full::new(body).map_frame(move |frame| {
            let _held = &written;
            frame
        });
        let mut request = request.method(method).body(body.boxed_unsync())?;
        request.headers_mut().extend(own);
        Ok(request)
    }
}
