//! Scripted runners that each have a connection to a real broker, one robot and a mission running.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{SinkExt, StreamExt};
use rumqttc::{Connect, Packet, Publish, QoS, Subscribe, mqttbytes::v4::Codec};
use serde_json::{Value, json};
use tokio::{net::TcpStream, sync::Semaphore, time::Instant};
use tokio_util::codec::Framed;

use crate::{
    script::wall_ms,
    support::{broker::PASSWORD, eventually},
};

const ROOT: &str = "reins/v1/yard";
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A runner has something new for its summary at one heartbeat in so many.
const BEATS_FOR_A_SUMMARY: usize = 5;

pub type Socket = Framed<TcpStream, Codec>;

pub async fn log_in(port: u16, user: &str, filters: &[String]) -> Socket {
    let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let mut socket =
        Framed::new(stream, Codec { max_incoming_size: 1 << 20, max_outgoing_size: 1 << 20 });
    let mut hello = Connect { keep_alive: 600, ..Connect::new(format!("bench-{user}")) };
    hello.set_login(user, PASSWORD);
    socket.send(Packet::Connect(hello)).await.unwrap();
    for filter in filters {
        let subscribe =
            Subscribe { pkid: 1, ..Subscribe::new(format!("{ROOT}/{filter}"), QoS::AtMostOnce) };
        socket.send(Packet::Subscribe(subscribe)).await.unwrap();
    }
    for _ in 0..=filters.len() {
        socket.next().await.unwrap().unwrap();
    }
    socket
}

pub fn message(topic: &str, payload: String, retain: bool) -> Packet {
    Packet::Publish(Publish {
        retain,
        ..Publish::new(format!("{ROOT}/{topic}"), QoS::AtMostOnce, payload)
    })
}

pub struct ScriptedRunner {
    pub name: String,
    born_ms: i64,
    seq: usize,
    is_halted: bool,
    /// The number of the open channel, and how many messages have gone each way on it.
    channel: (u64, u64, u64),
}

impl ScriptedRunner {
    pub fn new(number: usize) -> Self {
        Self {
            name: format!("amr-{number}"),
            born_ms: wall_ms(),
            seq: 10,
            is_halted: false,
            channel: (0, 0, 0),
        }
    }

    fn clock(&self) -> String {
        format!(r#""now":{},"uptime_ms":{}"#, wall_ms(), wall_ms() - self.born_ms)
    }

    fn introduction(&self) -> String {
        let methods = r#"["mission/pause","mission/cancel","mission/resume","mission/run","robot/halt","robot/release","objective/pause","objective/cancel","objective/resume","objective/create","fleet/halt","fleet/release","approval/approve","approval/deny","approval/require","approval/waive","mission/step","mission/steer","robot/steer","inbox/acknowledge","inbox/note","robot/lock","robot/unlock","robot/override"]"#;
        let (name, clock) = (&self.name, self.clock());
        format!(
            r#"{{"runner":{{"name":"{name}","kind":"script"}},"stream":"run_{name}",{clock},"role":"control","methods":{methods},"reset":true}}"#
        )
    }

    fn events(&self) -> String {
        let (at, robot, mission) = (
            wall_ms(),
            format!(r#""robot_id":"{}""#, self.name),
            format!(r#""mission_id":"mn_{}""#, self.name),
        );
        let halt = r#"{"by":"lead","verified":true}"#;
        let telemetry = format!(
            r#""telemetry":{{"pose":{{"x":{},"y":2.5,"heading":0,"at":{at}}},"battery":{{"percent":80,"at":{at}}}}}"#,
            self.seq % 80
        );
        let step = |id| {
            format!(r#"{{"id":"{id}","capability":"navigate_to","inputs":{{"x":4,"y":1.5}}}}"#)
        };
        let bodies = match self.is_halted {
            true => vec![
                format!(r#""type":"runner_updated","state":"ready","fleet_halt":{halt}"#),
                format!(r#""type":"stop_sent",{robot},"ok":true"#),
                format!(
                    r#""type":"robot_updated",{robot},"halted":{halt},"movement":"still",{telemetry}"#
                ),
            ],
            false => vec![
                r#""type":"runner_updated","state":"ready""#.into(),
                format!(
                    r#""type":"mission_started",{mission},"mission":{{"name":"fetch the box",{robot},"steps":[{}]}}"#,
                    ["shelf", "dock", "home"].map(step).join(",")
                ),
                format!(
                    r#""type":"step_started",{mission},"step_index":0,"attempt":1,{robot},"inputs":{{"x":4,"y":1.5}}"#
                ),
                format!(r#""type":"robot_updated",{robot},"movement":"moving",{telemetry}"#),
            ],
        };
        let numbered = bodies
            .iter()
            .zip(self.seq - 5..)
            .map(|(body, seq)| format!(r#"{{"seq":{seq},"at":{at},{body}}}"#));
        Vec::from_iter(numbered).join(",")
    }

    pub fn summary(&mut self) -> String {
        self.seq += 10;
        let (introduction, seq, events) = (self.introduction(), self.seq, self.events());
        format!(
            r#"{{"introduction":{introduction},"connection":"c","seq":{seq},"events":[{events}]}}"#
        )
    }

    fn publish(&self, rest: &str, payload: String) -> Packet {
        message(&format!("runner/{0}/{0}/{rest}", self.name), payload, rest == "summary")
    }

    fn beat(&mut self, has_news: bool) -> Packet {
        if has_news {
            let summary = self.summary();
            return self.publish("summary", summary);
        }
        self.publish(
            "heartbeat",
            format!(r#"{{"stream":"run_{}","seq":{},{}}}"#, self.name, self.seq, self.clock()),
        )
    }

    /// Answers what a console asks of a runner that is on its screen.
    fn frames(&mut self, frame: &Value) -> Vec<String> {
        let (request, channel) = (&frame["message"], frame["channel"].as_u64().unwrap());
        let reply = |result: &str| {
            format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, request["id"])
        };
        let notify = |method, params: String| {
            format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
        };
        let messages = match request["method"].as_str() {
            None => Vec::new(),
            Some("subscribe") => vec![
                reply(&self.introduction()),
                notify("events", format!(r#"{{"events":[{}]}}"#, self.events())),
                notify("synced", json!({"seq": self.seq}).to_string()),
            ],
            Some("ping") => vec![reply(&format!(r#"{{{},"seq":0}}"#, self.clock()))],
            Some(_) => vec![reply(r#"{"events":[],"robots":{}}"#)],
        };
        let sent = if self.channel.0 == channel { self.channel.1 } else { 0 };
        self.channel = (channel, sent + messages.len() as u64, frame["sent"].as_u64().unwrap());
        let received = self.channel.2;
        let frame = |(message, sent)| {
            format!(
                r#"{{"from":"end","channel":{channel},"sent":{sent},"received":{received},"message":{message}}}"#
            )
        };
        messages.into_iter().zip(sent + 1..).map(frame).collect()
    }

    async fn serve(mut self, mut socket: Socket) -> Option<()> {
        let (mut due, mut beats) = (
            Instant::now() + HEARTBEAT.mul_f64(fastrand::f64()),
            fastrand::usize(..BEATS_FOR_A_SUMMARY),
        );
        loop {
            let packet = tokio::select! {
                packet = socket.next() => packet?.ok()?,
                () = tokio::time::sleep_until(due) => {
                    (due, beats) = (Instant::now() + HEARTBEAT, beats + 1);
                    socket.send(self.beat(beats.is_multiple_of(BEATS_FOR_A_SUMMARY))).await.ok()?;
                    continue;
                }
            };
            let Packet::Publish(Publish { topic, payload, .. }) = packet else { continue };
            let (levels, asked) =
                (Vec::from_iter(topic.split('/')), serde_json::from_slice::<Value>(&payload).ok()?);
            let replies = match *levels.last()? {
                "call" => {
                    socket.send(self.beat(levels[6] == "to")).await.ok()?;
                    continue;
                }
                "halt" => {
                    // As a real runner does, it shows the halt in a summary 200 ms later.
                    (self.is_halted, beats, due) = (
                        true,
                        BEATS_FOR_A_SUMMARY - 1,
                        Instant::now() + Duration::from_millis(200),
                    );
                    let result = json!({"changed": true, "robots": 1, "stops_sent": 1, "by_robot": {&self.name: true}});
                    vec![json!({"message": {"jsonrpc": "2.0", "id": asked["command_id"], "result": result}}).to_string()]
                }
                _ => self.frames(&asked),
            };
            for reply in replies {
                let rest = format!("reply/{}/{}", levels[4], asked["from"].as_str()?);
                socket.send(self.publish(&rest, reply)).await.ok()?;
            }
        }
    }
}

/// Returns once all have joined. They run on a thread of their own until the broker ends.
pub fn start(port: u16, count: usize) {
    let joined = Arc::new(AtomicUsize::new(0));
    let (counter, door) = (joined.clone(), Arc::new(Semaphore::new(32)));
    let all = (0..count).map(move |number| {
        let (counter, door, mut runner) =
            (counter.clone(), door.clone(), ScriptedRunner::new(number));
        async move {
            let (turn, name) = (door.acquire().await.ok()?, &runner.name);
            let filters = [format!("to/{name}/{name}/+"), "all/halt".into(), "all/call".into()];
            let mut socket =
                log_in(port, name, &filters.map(|rest| format!("operator/+/+/{rest}"))).await;
            socket.send(runner.beat(true)).await.ok()?;
            drop(turn);
            counter.fetch_add(1, Ordering::Relaxed);
            runner.serve(socket).await
        }
    });
    std::thread::spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { tokio::task::JoinSet::from_iter(all).join_all().await });
    });
    for step in (0..=count).step_by(count / 10) {
        eventually("the runners to join", || {
            (joined.load(Ordering::Relaxed) >= step).then_some(())
        });
    }
}
