//! Tests of the listener, with the test playing the server behind it.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::*;
use crate::mcp_http::{
    ServerUrl, connect,
    message::{CANCELLED, INITIALIZE, INITIALIZED, OUTCOME_UNKNOWN},
    testing::{Pipe, call, stateless},
};

async fn listening() -> (ServerUrl, Pipe) {
    let (url, server) = listen(([127, 0, 0, 1], 0).into()).await.unwrap();
    (ServerUrl::new(&url, "").unwrap(), Pipe::new(server))
}

async fn greeting_agent(url: &ServerUrl, version: &str) -> Pipe {
    let mut agent = Pipe::new(connect(url.clone()));
    agent
        .write(json!({"id": 0, "method": INITIALIZE, "params": {"protocolVersion": version}}))
        .await;
    agent.write(message::notification(INITIALIZED)).await;
    agent
}

#[tokio::test]
async fn only_a_program_on_this_machine_that_speaks_mcp_gets_through() {
    let refused = listen(([0, 0, 0, 0], 0).into()).await.unwrap_err();
    assert_eq!(refused.kind(), io::ErrorKind::InvalidInput);
    let (url, mut server) = listening().await;
    let (plain, new) = (call("a").to_string(), stateless(call("a")).to_string());
    let good = "POST /mcp HTTP/1.1\r\nhost: localhost:1\r\ncontent-type: application/json\r\n\
        mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: go";
    for (head, body, status) in [
        (format!("{good}\r\norigin: http://localhost:1"), &new, 403),
        (format!("{good}\r\norigin: null"), &new, 403),
        (good.replace("localhost", "localhost.example"), &new, 403),
        (good.replace("/mcp", "/sse"), &new, 404),
        (good.replace("POST", "GET"), &String::new(), 405),
        (good.replace("application/json", "text/plain"), &new, 415),
        (good.replace("name: go", "name: stop"), &new, 400),
        (good.into(), &format!("[{new}]"), 400),
        (good.into(), &plain, 400),
        (format!("{good}\r\nmcp-session-id: gone"), &plain, 404),
        (good.into(), &" ".repeat((4 << 20) + 1), 413),
    ] {
        let mut agent = TcpStream::connect(url.authority()).await.unwrap();
        let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        agent.write_all(request.as_bytes()).await.unwrap();
        let mut response = [0; 12];
        agent.read_exact(&mut response).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&response), format!("HTTP/1.1 {status}"), "{head}");
    }
    let (mut agent, mut first) = (Pipe::new(connect(url)), stateless(call("a")));
    first["params"]["name"] = "first".into();
    agent.write(first).await;
    assert_eq!(server.read().await["params"]["name"], "first");
}

#[tokio::test]
async fn agents_share_one_greeting_and_each_can_cancel_only_its_own_call() {
    let (url, mut server) = listening().await;
    let mut one = greeting_agent(&url, "2025-11-25").await;
    let id = server.read().await["id"].take();
    server.write(json!({"id": id, "result": {"protocolVersion": "2025-11-25"}})).await;
    assert_eq!(server.read().await["method"], INITIALIZED);
    let mut two = greeting_agent(&url, "2025-03-26").await;
    let mut ids = Vec::new();
    for (agent, version) in [(&mut one, "2025-11-25"), (&mut two, "2025-03-26")] {
        assert_eq!(agent.read().await["result"]["protocolVersion"], version);
        agent.write(call("same")).await;
        let mut request = server.read().await;
        assert_eq!(request["method"], "tools/call");
        ids.push(request["id"].take());
    }
    one.write(json!({"method": CANCELLED, "params": {"requestId": "same"}})).await;
    assert_eq!(server.read().await["params"]["requestId"], ids[0]);
    server.write(format!(r#"moving...{{"jsonrpc":"2.0","id":{},"result":2}}"#, ids[1])).await;
    assert_eq!(two.read().await, json!({"jsonrpc": "2.0", "id": "same", "result": 2}));
}

#[tokio::test]
async fn a_stateless_request_ends_with_a_hang_up_an_unreadable_answer_or_the_server() {
    let (url, mut server) = listening().await;
    let (mut leaving, mut staying) = (Pipe::new(connect(url.clone())), Pipe::new(connect(url)));
    leaving.write(stateless(call("a"))).await;
    let id = server.read().await["id"].take();
    drop(leaving);
    let cancel = server.read().await;
    assert_eq!((&cancel["method"], &cancel["params"]["requestId"]), (&CANCELLED.into(), &id));

    staying.write(stateless(call("a"))).await;
    let id = server.read().await["id"].take();
    server.write(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{oops"#)).await;
    assert_eq!(staying.read().await["error"]["code"], OUTCOME_UNKNOWN);
    staying.write(stateless(call("b"))).await;
    server.read().await;
    drop(server);
    assert_eq!(staying.read().await["error"]["message"], "reins has ended");
}

#[test]
fn idle_sessions_and_abandoned_requests_make_room_and_live_ones_do_not() {
    let (to_server, mut unread) = mpsc::channel(router::MAX_UNREAD_LINES);
    let mut router = Router::new(to_server);
    let mut open = || {
        let id = router.open_session().ok()?;
        Some((router.listen(&id), id))
    };
    let mut sessions = Vec::from_iter(std::iter::from_fn(&mut open).take(1_000));
    assert_eq!(sessions.len(), router::MAX_SESSIONS);
    let (_, left) = sessions.remove(3);
    assert!(router.open_session().is_ok() && router.use_session(&left).is_err());

    let asking = std::iter::from_fn(|| {
        let _ = unread.try_recv();
        router.request(None, call("a")).ok()
    });
    let mut requests = Vec::from_iter(asking.take(1_000));
    assert_eq!(requests.len(), router::MAX_REQUESTS);
    let (abandoned, _) = requests.remove(3);
    assert!(router.request(None, call("a")).is_ok());
    let cancel: Value = serde_json::from_slice(&unread.try_recv().unwrap()).unwrap();
    assert_eq!(cancel["params"]["requestId"], abandoned);
}
