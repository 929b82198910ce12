//! Runners on loopback that send what they are given, and the console that watches them.

use std::{
    net::TcpListener,
    sync::mpsc as blocking,
    thread,
    time::{Duration, Instant},
};

use futures_util::{SinkExt, StreamExt, future::join_all};
use portable_pty::PtySize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message;

use crate::{
    script::{Batch, Script, wall_ms},
    support::{
        mock::accept_subprotocol,
        pty::{Console, cells},
    },
};

pub const RUNNERS: usize = 100;
pub const ROBOTS: usize = 1_000;
pub const FLOOD_PER_SECOND: usize = 20_000;

pub struct Runners {
    pub urls: Vec<String>,
    feeds: Vec<mpsc::Sender<Feed>>,
}

enum Feed {
    Batch(Batch),
    /// This sender is dropped once the console has read everything sent before it.
    Mark(blocking::Sender<()>),
}

impl Runners {
    /// Starts `count` runners. Each serves one connection, until the returned value is dropped.
    pub fn start(count: usize) -> Self {
        let listeners =
            Vec::from_iter((0..count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
        let urls =
            listeners.iter().map(|one| format!("ws://{}", one.local_addr().unwrap())).collect();
        let (feeds, fed): (Vec<_>, Vec<_>) = (0..count).map(|_| mpsc::channel(16)).unzip();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let serving = listeners.into_iter().zip(fed).map(|(listener, fed)| serve(listener, fed));
        thread::spawn(move || runtime.block_on(join_all(serving)));
        Self { urls, feeds }
    }

    pub fn send(&self, turn: Batch) {
        let sent = self.feeds[turn.runner].blocking_send(Feed::Batch(turn));
        assert!(sent.is_ok(), "the console hung up");
    }

    pub fn wait_until_read(&self) {
        let (mark, dropped) = blocking::channel();
        self.feeds.iter().for_each(|feed| feed.blocking_send(Feed::Mark(mark.clone())).unwrap());
        drop(mark);
        dropped.iter().for_each(drop);
    }

    /// Fills the console's memory with events, and runs `measure` while more keep coming. Returns
    /// its result, and how many events a second the console read meanwhile.
    pub fn flooding<T>(&self, measure: impl FnOnce() -> T) -> (T, f64) {
        let (mut script, each) = (Script::new(RUNNERS, ROBOTS), ROBOTS / RUNNERS);
        let round_ms = (1_000 * ROBOTS / FLOOD_PER_SECOND) as i64;
        let backlog = 500_000 / each;
        for turn in 0..backlog {
            let ago_ms = ((backlog - turn) / RUNNERS) as i64 * round_ms;
            self.send(script.turn(wall_ms() - ago_ms, round_ms));
        }
        self.wait_until_read();
        let (going, has_ended) = blocking::channel::<()>();
        thread::scope(|scope| {
            let flood = scope.spawn(move || {
                let (began, mut sent) = (Instant::now(), 0);
                let due = |sent| Duration::from_secs(sent as u64) / FLOOD_PER_SECOND as u32;
                while has_ended.try_recv() == Err(blocking::TryRecvError::Empty) {
                    thread::sleep(due(sent).saturating_sub(began.elapsed()));
                    self.send(script.turn(wall_ms(), round_ms));
                    sent += each;
                }
                self.wait_until_read();
                sent as f64 / began.elapsed().as_secs_f64()
            });
            let measured = measure();
            drop(going);
            (measured, flood.join().unwrap())
        })
    }
}

/// Starts a console in a terminal of 200×50.
pub fn large_console(arguments: &[String], home: Option<&str>) -> Console {
    let mut console = Console::start_with(|command, _| {
        command.args(arguments);
        home.into_iter().for_each(|home| command.env("REINS_HOME", home));
    });
    console.wait_for("reins");
    console.terminal.screen_mut().set_size(cells(50), cells(200));
    console.master.resize(PtySize { rows: 50, cols: 200, ..PtySize::default() }).unwrap();
    console
}

async fn serve(listener: TcpListener, mut fed: mpsc::Receiver<Feed>) -> Option<()> {
    listener.set_nonblocking(true).ok()?;
    let (stream, _) = tokio::net::TcpListener::from_std(listener).ok()?.accept().await.ok()?;
    stream.set_nodelay(true).ok()?;
    let mut socket = tokio_tungstenite::accept_hdr_async(stream, accept_subprotocol).await.ok()?;
    let (born_ms, mut seq, mut mark) = (wall_ms(), None, None);
    loop {
        let messages = tokio::select! {
            biased;
            message = socket.next() => match message?.ok()? {
                Message::Text(text) => answer(&text, born_ms, *seq.get_or_insert(0)),
                _ => {
                    drop(mark.take());
                    continue;
                }
            },
            feed = fed.recv(), if seq.is_some() => match feed? {
                Feed::Batch(turn) => {
                    seq = Some(turn.last_seq);
                    vec![turn.message()]
                }
                Feed::Mark(new) => {
                    mark = Some(new);
                    socket.send(Message::Ping(Default::default())).await.ok()?;
                    continue;
                }
            },
        };
        for message in messages {
            socket.send(message.into()).await.ok()?;
        }
    }
}

/// The messages with which a runner that has no history answers `request`.
fn answer(request: &str, born_ms: i64, seq: usize) -> Vec<String> {
    let request: Value = serde_json::from_str(request).unwrap();
    let (now, uptime_ms) = (wall_ms(), wall_ms() - born_ms);
    let reply = |result| json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    let messages = match request["method"].as_str().unwrap() {
        "subscribe" => vec![
            reply(json!({"runner": {"name": "dock", "kind": "sim"}, "stream": "s", "now": now,
                "uptime_ms": uptime_ms, "role": "control", "reset": true,
                "methods": ["robot/halt", "mission/pause", "mission/cancel", "mission/run"]})),
            json!({"jsonrpc": "2.0", "method": "synced", "params": {"seq": seq}}),
        ],
        "ping" => vec![reply(json!({"now": now, "uptime_ms": uptime_ms, "seq": seq}))],
        _ => vec![reply(json!({"events": []}))],
    };
    messages.iter().map(Value::to_string).collect()
}

pub fn connect(console: &mut reins::Bench, runners: usize) {
    (0..runners).for_each(|_| console.connect(|request| answer(request, 0, 0)));
}
