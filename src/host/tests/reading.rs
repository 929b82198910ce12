//! What clients read from a host: the snapshot, missed events and history.

use super::*;

#[tokio::test]
async fn the_snapshot_has_unfinished_missions_and_each_robots_last() {
    let folder = tempfile::tempdir().unwrap();
    let host = Running::start(options(&folder)).await;
    for (id, robot, finished) in
        [("old", "amr", true), ("open", "amr", false), ("last", "amr", true), ("arms", "arm", true)]
    {
        host.mission(id, robot, finished).await;
    }
    let (hello, events, _) = host.client().await.subscribe(json!({})).await;
    assert_eq!(
        (&hello["reset"], mission_ids(&events)),
        (&json!(true), vec!["open", "last", "last", "arms", "arms"])
    );
}

#[tokio::test]
async fn a_resume_gets_just_what_it_missed_and_a_restart_resets() {
    let folder = tempfile::tempdir().unwrap();
    let host = Running::start(options(&folder)).await;
    let (hello, _, seq) = host.client().await.subscribe(json!({})).await;
    host.mission("missed", "amr", false).await;
    let since = json!({ "since": { "stream": hello["stream"], "seq": seq } });
    let (resumed, events, before_restart) = host.client().await.subscribe(since.clone()).await;
    assert_eq!((&resumed["reset"], events.len()), (&json!(false), 1));

    host.stop().await;
    let host = Running::start(options(&folder)).await;
    let (restarted, events, _) = host.client().await.subscribe(since).await;
    assert_eq!(restarted["reset"], true);
    let lost = events.iter().find(|event| event["type"] == "mission_lost").unwrap();
    assert!(lost["seq"].as_u64() > before_restart.as_u64());
}

#[tokio::test]
async fn history_is_newest_item_first_whatever_the_page_size() {
    let folder = tempfile::tempdir().unwrap();
    let host = Running::start(options(&folder)).await;
    host.mission("mn_long", "amr", false).await;
    host.mission("mn_short", "arm", true).await;
    host.emit(json!({ "type": "mission_lost", "mission_id": "mn_long" })).await;
    let mut client = host.client().await;
    let whole = client.history(json!({})).await;
    assert_eq!(mission_ids(&whole), ["mn_short", "mn_short", "mn_long", "mn_long"]);
    assert_eq!(client.history(json!({ "max_bytes": 1 })).await, whole);
    assert_eq!(client.history(json!({ "id": "mn_long" })).await, whole[2..4]);
    assert_eq!(client.history(json!({ "about": "mn_sh" })).await, whole[..2]);
    assert!(client.history(json!({ "about": "%" })).await.is_empty());
}

#[tokio::test]
async fn a_client_that_does_not_read_is_closed_and_holds_up_no_stop() {
    let folder = tempfile::tempdir().unwrap();
    let host = Running::start(options(&folder)).await;
    let mut slow = host.client().await;
    slow.subscribe(json!({})).await;
    for _ in 0..120 {
        host.emit(json!({ "type": "notice", "message": "x".repeat(256 << 10) })).await;
    }
    assert_eq!(host.client().await.halt("amr").await["changed"], true);
    assert_eq!(slow.close_code().await, 1013);
}
