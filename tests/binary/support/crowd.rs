//! Many mock runners on loopback, which answer only `ping` and `fleet/halt`.

use std::{
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures_util::{SinkExt, StreamExt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::mock::accept_subprotocol;

const ROBOTS_EACH: usize = 10;

pub struct Crowd {
    pub urls: Vec<String>,
    /// How many `fleet/halt` requests the runners have received in total.
    pub halts: Arc<AtomicUsize>,
    _running: oneshot::Sender<()>,
}

pub fn allow_open_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(maximum.unwrap_or(u64::MAX).min(16_384)), maximum },
    )
    .unwrap();
}

impl Crowd {
    pub fn of(runners: usize) -> Self {
        allow_open_files();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let (halts, mut urls) = (Arc::<AtomicUsize>::default(), Vec::new());
        for number in 0..runners {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            listener.set_nonblocking(true).unwrap();
            urls.push(format!("ws://{}", listener.local_addr().unwrap()));
            let halts = halts.clone();
            runtime.spawn(async move {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(serve(stream, number, halts.clone()));
                }
            });
        }
        let (_running, dropped) = oneshot::channel();
        std::thread::spawn(move || runtime.block_on(dropped));
        Self { urls, halts, _running }
    }

    pub fn flags(&self) -> Vec<&str> {
        self.urls.iter().flat_map(|url| ["--runner", url]).collect()
    }
}

async fn serve(
    stream: tokio::net::TcpStream,
    number: usize,
    halts: Arc<AtomicUsize>,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut socket = tokio_tungstenite::accept_hdr_async(stream, accept_subprotocol).await.ok()?;
    loop {
        let request: Value =
            serde_json::from_str(socket.next().await?.ok()?.to_text().ok()?).ok()?;
        let result = match request["method"].as_str()? {
            "ping" => json!({"now": 10, "uptime_ms": 10, "seq": 0}),
            "fleet/halt" => {
                halts.fetch_add(1, SeqCst);
                let robots = Value::from_iter(
                    (0..ROBOTS_EACH).map(|robot| (format!("amr-{number}-{robot}"), true)),
                );
                json!({"changed": true, "robots": ROBOTS_EACH, "stops_sent": ROBOTS_EACH, "by_robot": robots})
            }
            _ => continue,
        };
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        socket.send(reply.to_string().into()).await.ok()?;
    }
}
