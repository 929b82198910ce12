//! A minimal client that sends raw protocol messages to a local runner.

use std::net::TcpStream;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, WebSocket, client};

use super::{
    TIMEOUT,
    machine::Machine,
    wire::{Quality, Wire},
};

pub struct Socket {
    pub inner: WebSocket<TcpStream>,
    /// Every event received so far.
    pub events: Vec<Value>,
}

impl Machine {
    /// A runner's `url`, `control_token` and `watch_token`.
    pub fn listing(&self, name: &str) -> Value {
        let path = self.home().join("runners").join(name).join("listing.json");
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
    }

    /// Opens a slow relay to a local runner. Returns its URL, and the value for `REINS_TOKEN`.
    pub fn slow_relay_to(&self, name: &str, quality: Quality) -> (String, String) {
        let listing = self.listing(name);
        let port =
            listing["url"].as_str().unwrap().rsplit(':').next().unwrap().trim_end_matches('/');
        let wire = Wire::to(port.parse().unwrap(), quality);
        (format!("ws://127.0.0.1:{}", wire.port), listing["control_token"].as_str().unwrap().into())
    }

    pub fn dial(&self, name: &str) -> TcpStream {
        let url = self.listing(name)["url"].as_str().unwrap().replace("ws://", "");
        let stream = TcpStream::connect(url).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    pub fn socket(&self, name: &str, role: &str) -> Socket {
        let listing = self.listing(name);
        let token = listing[format!("{role}_token")].as_str().unwrap();
        let request = ClientRequestBuilder::new(listing["url"].as_str().unwrap().parse().unwrap())
            .with_header("Authorization", format!("Bearer {token}"));
        Socket { inner: client(request, self.dial(name)).unwrap().0, events: Vec::new() }
    }
}

impl Socket {
    /// Sends a request with `command_id` and `by` filled in, and returns its id.
    pub fn send(&mut self, method: &str, mut params: Value) -> String {
        let id = uuid::Uuid::new_v4().to_string();
        (params["command_id"], params["by"]) = (json!(id), json!("test"));
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.inner.send(request.to_string().into()).unwrap();
        id
    }

    /// `None` once the connection has ended.
    pub fn receive(&mut self) -> Option<Value> {
        let message: Value = serde_json::from_slice(&self.inner.read().ok()?.into_data()).ok()?;
        self.events.extend(message["params"]["events"].as_array().into_iter().flatten().cloned());
        Some(message)
    }

    #[track_caller]
    pub fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        std::iter::from_fn(|| self.receive()).find(wanted).expect("the connection ended")
    }

    /// Sends a request, and returns the `result` or the `error` of its reply.
    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let reply = self.until(|message| message["id"] == id);
        reply.get("result").unwrap_or(&reply["error"]).clone()
    }

    /// Subscribes, and adds to `params` the `seen` and expiry fields that a start command needs.
    #[track_caller]
    pub fn start_params(&mut self, mut params: Value) -> Value {
        let hello = self.ask("subscribe", json!({}));
        let synced = self.until(|message| message["method"] == "synced");
        params["seen"] = json!({"stream": hello["stream"], "seq": synced["params"]["seq"]});
        params["expires_at_uptime_ms"] = json!(1e9);
        params
    }

    /// Every event in the journal, in order.
    pub fn history(&mut self) -> Vec<Value> {
        let (mut events, mut query) = (Vec::new(), json!({"max_bytes": 1 << 20}));
        loop {
            let mut page = self.ask("history", query.clone());
            events.append(page["events"].as_array_mut().unwrap());
            query["cursor"] = page["next"].take();
            if query["cursor"].is_null() {
                events.sort_by_key(|event| event["seq"].as_u64());
                return events;
            }
        }
    }
}
