//! Tests of the client, with the test playing the HTTP server byte by byte.

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::*;
use crate::mcp_http::{
    message::{NOT_DELIVERED, OUTCOME_UNKNOWN},
    testing::{Pipe, call, stateless},
};

const EVENTS: &str = "200 OK\r\ncontent-type: text/event-stream";
const JSON: &str = "200 OK\r\ncontent-type: application/json";

struct Received {
    head: String,
    body: Value,
    stream: BufReader<TcpStream>,
}

impl Received {
    async fn next(server: &TcpListener) -> Self {
        let (mut stream, mut head) =
            (BufReader::new(server.accept().await.unwrap().0), String::new());
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).await.unwrap();
        Self { head, body: serde_json::from_slice(&body).unwrap_or_default(), stream }
    }

    async fn reply(mut self, head: &str, body: &str) {
        let response = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}");
        // The client hangs up early on a response that it refuses.
        let _ = self.stream.write_all(response.as_bytes()).await;
    }

    async fn answer(self, head: &str, result: Value) {
        let answer = json!({ "jsonrpc": "2.0", "id": self.body["id"], "result": result });
        self.reply(head, &format!("{answer:#}")).await;
    }
}

async fn connected() -> (Pipe, TcpListener) {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp?key=1", server.local_addr().unwrap());
    (Pipe::new(connect(ServerUrl::new(&url, "sesame").unwrap())), server)
}

async fn greet(server: &TcpListener, session: &str) {
    let opening = Received::next(server).await;
    assert!(opening.head.starts_with("POST /mcp?key=1 ") && opening.head.contains("Bearer sesame"));
    assert!(!opening.head.contains(headers::SESSION));
    let head = format!("{JSON}\r\nmcp-session-id: {session}");
    opening.answer(&head, json!({ "protocolVersion": "2025-11-25" })).await;
}

async fn in_session() -> (Pipe, TcpListener) {
    let (mut pipe, server) = connected().await;
    pipe.write(json!({ "jsonrpc": "2.0", "id": 0, "method": INITIALIZE })).await;
    greet(&server, "first").await;
    assert_eq!(pipe.read().await["id"], 0);
    (pipe, server)
}

#[tokio::test]
async fn every_way_for_http_to_fail_answers_the_request_with_its_cause() {
    let huge = "x".repeat(lines::MAX_LINE_BYTES + 1);
    let own = r#"{"id":null,"error":{"code":-32022,"message":"too new"}}"#;
    let (mut pipe, server) = connected().await;
    for (head, body, code, cause) in [
        ("401 Unauthorized", "bad: sesame", NOT_DELIVERED, "REINS_MCP_TOKEN"),
        ("404 Not Found", "", NOT_DELIVERED, "check the URL's path"),
        ("307 Temporary Redirect\r\nlocation: /mcp/?sesame", "", NOT_DELIVERED, "to /mcp/,"),
        ("400 Bad Request", own, -32022, "400 Bad Request: too new"),
        ("502 Bad Gateway", "no upstream", OUTCOME_UNKNOWN, "502 Bad Gateway: no upstream"),
        ("202 Accepted", "", OUTCOME_UNKNOWN, "which is not MCP"),
        ("200 OK\r\ncontent-type: text/html", "<p>", OUTCOME_UNKNOWN, "text/html"),
        (JSON, "{oops", OUTCOME_UNKNOWN, "not JSON"),
        (JSON, "{}", OUTCOME_UNKNOWN, "broke off"),
        (JSON, &huge, OUTCOME_UNKNOWN, "64 MiB"),
        (EVENTS, "data: {\"jsonrpc\":", OUTCOME_UNKNOWN, "broke off"),
        (EVENTS, &huge, OUTCOME_UNKNOWN, "64 MiB"),
    ] {
        pipe.write(call("a")).await;
        Received::next(&server).await.reply(head, body).await;
        let answer = pipe.read().await;
        let text = answer["error"]["message"].as_str().unwrap();
        assert_eq!(
            (&answer["id"], &answer["error"]["code"]),
            (&"a".into(), &code.into()),
            "{text}"
        );
        assert!(text.contains(cause) && !text.contains("sesame"), "{text}");
    }
}

#[tokio::test]
async fn a_stop_is_answered_while_a_call_is_open_and_a_stateless_cancel_hangs_up() {
    let (mut pipe, server) = connected().await;
    pipe.write(stateless(call("slow"))).await;
    let mut slow = Received::next(&server).await;
    assert!(slow.head.contains("mcp-method: tools/call") && slow.head.contains("mcp-name: go"));
    pipe.write(stateless(call("stop"))).await;
    Received::next(&server).await.answer(JSON, json!({})).await;
    assert_eq!(pipe.read().await["id"], "stop");
    pipe.write(json!({ "method": CANCELLED, "params": { "requestId": "slow" } })).await;
    assert_eq!(slow.stream.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_stream_that_the_server_ends_early_is_resumed() {
    let (mut pipe, server) = in_session().await;
    pipe.write(call("a")).await;
    Received::next(&server).await.reply(EVENTS, "id: 7\nretry: 1\ndata:\n\n").await;
    let resumed = Received::next(&server).await;
    assert!(resumed.head.starts_with("GET") && resumed.head.contains("last-event-id: 7"));
    resumed
        .reply(EVENTS, "data: {\"jsonrpc\":\"2.0\",\r\ndata: \"id\":\"a\",\"result\":1}\r\n\r\n")
        .await;
    assert_eq!(pipe.read().await["result"], 1);
}

#[tokio::test]
async fn an_expired_session_fails_one_request_and_the_next_opens_another() {
    let (mut pipe, server) = in_session().await;
    pipe.write(call("a")).await;
    Received::next(&server).await.reply("404 Not Found", "").await;
    assert!(pipe.read().await["error"]["message"].to_string().contains("has ended the session"));
    pipe.write(call("b")).await;
    let own_connection = server.accept().await.unwrap().0;
    greet(&server, "second").await;
    let initialized = Received::next(&server).await;
    assert_eq!(initialized.body["method"], INITIALIZED);
    initialized.reply("202 Accepted", "").await;
    let (mut lines, expected) = (BufReader::new(own_connection).lines(), "mcp-session-id: second");
    while lines.next_line().await.unwrap().filter(|line| !line.is_empty()).unwrap() != expected {}
}
