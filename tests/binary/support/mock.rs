//! A mock runner that serves the events that a test gives it.

use std::{
    net::{TcpListener, TcpStream},
    sync::mpsc::{self, Receiver, Sender},
};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{
    self, Message,
    handshake::server::{ErrorResponse, Request, Response},
    http::HeaderValue,
};

/// Starts a mock runner with one robot and one cancelled mission.
pub fn start_runner() -> (String, Receiver<Value>) {
    let mission = json!({"name": "patrol", "robot_id": "amr",
        "steps": [{"id": "go", "capability": "navigate_to", "inputs": {"x": 4}}]});
    start_runner_with(vec![
        json!({"seq": 1, "at": 0, "type": "robot_updated", "robot_id": "amr"}),
        json!({"seq": 2, "at": 0, "type": "mission_started", "mission_id": "mn_1", "mission": mission}),
        json!({"seq": 3, "at": 9, "type": "mission_finished", "mission_id": "mn_1",
         "result": {"status": "cancelled"}}),
    ])
}

/// Returns the mock's URL and the commands that it receives. It accepts all but `fleet/halt`.
pub fn start_runner_with(present: Vec<Value>) -> (String, Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    let (sender, commands) = mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (sender, present) = (sender.clone(), present.clone());
            std::thread::spawn(move || serve(stream, &present, &sender));
        }
    });
    (url, commands)
}

#[allow(clippy::result_large_err, reason = "tungstenite asks for this type")]
pub fn accept_subprotocol(_: &Request, mut response: Response) -> Result<Response, ErrorResponse> {
    response.headers_mut().insert("Sec-WebSocket-Protocol", HeaderValue::from_static("reins.v1"));
    Ok(response)
}

fn serve(stream: TcpStream, present: &[Value], commands: &Sender<Value>) -> Option<()> {
    let mut socket = tungstenite::accept_hdr(stream, accept_subprotocol).ok()?;
    let seq = present.len();
    loop {
        let request: Value = serde_json::from_str(socket.read().ok()?.to_text().ok()?).ok()?;
        let reply = |result| json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        let notify = |method, params| json!({"jsonrpc": "2.0", "method": method, "params": params});
        let frames = match request["method"].as_str()? {
            "subscribe" => vec![
                reply(json!({"runner": {"name": "dock", "kind": "sim"}, "stream": "s", "now": 10,
                    "uptime_ms": 10, "role": "control", "reset": true,
                    "methods": ["robot/halt", "mission/run"]})),
                notify("events", json!({"events": present})),
                notify("synced", json!({"seq": seq})),
            ],
            "ping" => vec![reply(json!({"now": 10, "uptime_ms": 10, "seq": seq}))],
            "history" => vec![reply(json!({"events": []}))],
            "fleet/halt" => {
                let error = json!({"code": -32601, "message": "no such method"});
                vec![json!({"jsonrpc": "2.0", "id": request["id"], "error": error})]
            }
            _ => {
                commands.send(request.clone()).ok()?;
                vec![reply(json!({"changed": true}))]
            }
        };
        for frame in frames {
            socket.send(Message::text(frame.to_string())).ok()?;
        }
    }
}
