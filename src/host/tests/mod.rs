//! A real host on loopback, with the test as its source and its clients.

mod access;
mod faults;
mod reading;
mod storage;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{net::TcpStream, sync::oneshot, task::JoinHandle};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async,
    tungstenite::{ClientRequestBuilder, Error, Message},
};

use super::*;
use crate::protocol::{Event, Json, Robot};

struct Running {
    listing: Listing,
    port: Port,
    end: oneshot::Sender<String>,
    serving: JoinHandle<()>,
}

fn options(folder: &tempfile::TempDir) -> HostOptions {
    HostOptions::new(Home::at(folder.path().into()), "dock".parse().unwrap())
}

impl Running {
    async fn start(options: HostOptions) -> Self {
        let home = options.home.clone();
        let (host, port) = Host::open(options, Profile::running("test")).await.unwrap();
        let listing = home.listing(host.name()).unwrap();
        let (end, ended) = oneshot::channel();
        let serving = tokio::spawn(host.serve(async { ended.await.unwrap_or_default() }));
        Self { listing, port, end, serving }
    }

    async fn stop(self) {
        drop((self.end, self.port));
        self.serving.await.unwrap();
    }

    async fn report(&self, report: SourceEvent) {
        self.port.events.send(report).await.unwrap();
    }

    async fn list(&self, robot_id: &str) {
        self.report(SourceEvent::Robots(vec![Robot {
            robot_id: robot_id.into(),
            ..Robot::default()
        }]))
        .await;
    }

    async fn emit(&self, mut event: Value) {
        event["seq"] = json!(0);
        self.report(SourceEvent::Event(Event::decode(Json::of(&event)).body)).await;
    }

    async fn mission(&self, mission_id: &str, robot_id: &str, finished: bool) {
        self.emit(json!({ "type": "mission_started", "mission_id": mission_id, "mission": { "robot_id": robot_id, "steps": [] } })).await;
        if finished {
            self.emit(json!({ "type": "mission_finished", "mission_id": mission_id, "result": { "status": "ok" } })).await;
        }
    }

    /// Waits until the host has taken every source event from the queue.
    async fn settle(&self) {
        drop(self.port.events.reserve_many(SHORT_QUEUE).await.unwrap());
    }

    fn request(&self, token: &Token) -> ClientRequestBuilder {
        ClientRequestBuilder::new(self.listing.url.parse().unwrap())
            .with_header("Authorization", format!("Bearer {}", token.reveal()))
    }

    async fn client(&self) -> Client {
        self.settle().await;
        Client(connect_async(self.request(&self.listing.control_token)).await.unwrap().0)
    }
}

struct Client(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Client {
    async fn next(&mut self) -> Value {
        serde_json::from_str(self.0.next().await.unwrap().unwrap().to_text().unwrap()).unwrap()
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.0.send(request.to_string().into()).await.unwrap();
        loop {
            let message = self.next().await;
            if message["id"] == 1 {
                return message.get("result").unwrap_or(&message["error"]).clone();
            }
        }
    }

    /// Returns the reply, the events that came before `synced`, and the `seq` of `synced`.
    async fn subscribe(&mut self, params: Value) -> (Value, Vec<Value>, Value) {
        let (hello, mut events) = (self.ask("subscribe", params).await, Vec::new());
        loop {
            let message = self.next().await;
            match message["params"]["events"].as_array() {
                Some(batch) => events.extend(batch.clone()),
                None => return (hello, events, message["params"]["seq"].clone()),
            }
        }
    }

    async fn history(&mut self, mut query: Value) -> Vec<Value> {
        let mut events = Vec::new();
        loop {
            let page = self.ask("history", query.clone()).await;
            events.extend(page["events"].as_array().unwrap().clone());
            if page["next"].is_null() {
                return events;
            }
            query["cursor"] = page["next"].clone();
        }
    }

    async fn halt(&mut self, robot_id: &str) -> Value {
        self.ask(
            "robot/halt",
            json!({ "command_id": new_id("cmd"), "by": "operator", "robot_id": robot_id }),
        )
        .await
    }

    async fn close_code(&mut self) -> u16 {
        loop {
            if let Message::Close(frame) = self.0.next().await.unwrap().unwrap() {
                return frame.unwrap().code.into();
            }
        }
    }
}

fn mission_ids(events: &[Value]) -> Vec<&str> {
    events.iter().filter_map(|event| event["mission_id"].as_str()).collect()
}
