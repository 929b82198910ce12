//! Who may connect to a host, and how it answers bad messages.

use super::*;

async fn status(request: ClientRequestBuilder) -> u16 {
    match connect_async(request).await {
        Ok((_, response)) => response.status().as_u16(),
        Err(Error::Http(response)) => response.status().as_u16(),
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
async fn only_a_token_without_an_origin_gets_in() {
    let folder = tempfile::tempdir().unwrap();
    let host = Running::start(options(&folder)).await;
    let control = || host.request(&host.listing.control_token);
    assert_eq!(status(ClientRequestBuilder::new(host.listing.url.parse().unwrap())).await, 401);
    assert_eq!(status(host.request(&Token::random())).await, 401);
    assert_eq!(status(control().with_header("Origin", "http://localhost")).await, 403);
    assert_eq!(status(control().with_sub_protocol("reins.v2")).await, 400);
    assert_eq!(status(control().with_sub_protocol("reins.v1")).await, 101);

    let mut watcher =
        Client(connect_async(host.request(&host.listing.watch_token)).await.unwrap().0);
    assert_eq!(watcher.subscribe(json!({})).await.0["role"], "watch");
    assert_eq!(watcher.halt("amr").await["data"]["code"], "forbidden");
}

#[tokio::test]
async fn neither_watchers_nor_endless_handshakes_keep_a_stop_out() {
    let folder = tempfile::tempdir().unwrap();
    let host = Running::start(options(&folder)).await;
    let (mut watchers, mut mutes) = (Vec::new(), Vec::new());
    for _ in 0..64 {
        let mut watcher =
            Client(connect_async(host.request(&host.listing.watch_token)).await.unwrap().0);
        watcher.ask("ping", json!({})).await;
        watchers.push(watcher);
    }
    assert_eq!(status(host.request(&host.listing.watch_token)).await, 503);
    for _ in 0..100 {
        mutes.push(TcpStream::connect(host.listing.url.trim_start_matches("ws://")).await.unwrap());
    }
    assert_eq!(host.client().await.halt("amr").await, json!({ "changed": true }));
}

#[tokio::test]
async fn listening_beyond_loopback_must_be_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let options = HostOptions { listen: "0.0.0.0:0".parse().unwrap(), ..options(&folder) };
    let refusal = Host::open(options, Profile::running("test")).await.err().unwrap();
    assert!(refusal.to_string().contains("--insecure"));
}

#[tokio::test]
async fn a_bad_message_gets_an_error_and_the_connection_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let host = Running::start(options(&folder)).await;
    let mut client = host.client().await;
    for (text, code) in [
        ("{", -32700),
        ("7", -32600),
        (r#"{"id":2}"#, -32600),
        (r#"{"id":2,"method":"dance"}"#, -32601),
    ] {
        client.0.send(text.into()).await.unwrap();
        assert_eq!(client.next().await["error"]["code"], code, "{text}");
    }
    let deep = (0..64).fold(json!(1), |inner, _| json!([inner]));
    assert!(client.ask("ping", deep).await["message"].as_str().unwrap().contains("64 levels"));
    assert_eq!(
        client.ask("robot/halt", json!({ "by": "x" })).await["message"],
        "`command_id` is missing"
    );
    assert_eq!(client.ask("history", json!({ "cursor": "x" })).await["data"]["code"], "invalid");
}
