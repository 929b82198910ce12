//! What the tests of both sides share.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

pub struct Pipe(BufReader<DuplexStream>);

impl Pipe {
    pub fn new(stream: DuplexStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub async fn write(&mut self, line: impl std::fmt::Display) {
        self.0.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub async fn read(&mut self) -> Value {
        let mut line = String::new();
        let reading = self.0.read_line(&mut line);
        tokio::time::timeout(std::time::Duration::from_secs(60), reading).await.unwrap().unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

pub fn call(id: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": "go" } })
}

pub fn stateless(mut request: Value) -> Value {
    request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    request
}
