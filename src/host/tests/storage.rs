//! How a host behaves with newer files, a full journal and a failing disk.

use rusqlite::Connection;

use super::{jobs::Job, *};
use crate::protocol::{Action, Body};

fn path(folder: &tempfile::TempDir, file: &str) -> std::path::PathBuf {
    folder.path().join("runners/dock").join(file)
}

fn is_halted(events: &[Value]) -> bool {
    events.iter().any(|event| event["halted"]["by"] == "operator")
}

#[tokio::test]
async fn a_file_from_a_newer_version_is_refused_untouched() {
    for file in ["journal.db", "ledger.db"] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(path(&folder, "")).unwrap();
        Connection::open(path(&folder, file))
            .unwrap()
            .pragma_update(None, "user_version", 2)
            .unwrap();
        let before = std::fs::read(path(&folder, file)).unwrap();
        let refusal = Host::open(options(&folder), Profile::running("test")).await.err().unwrap();
        assert!(refusal.to_string().ends_with("upgrade reins"), "{refusal}");
        assert_eq!(std::fs::read(path(&folder, file)).unwrap(), before);
    }
}

#[tokio::test]
async fn retention_drops_the_oldest_finished_work_and_keeps_halts_and_open_missions() {
    let folder = tempfile::tempdir().unwrap();
    let small = || HostOptions { journal_mib: 1, ..options(&folder) };
    let host = Running::start(small()).await;
    host.client().await.halt("amr").await;
    host.mission("open", "arm", false).await;
    for batch in 0..30 {
        for _ in 0..100 {
            host.emit(
                json!({ "type": "notice", "message": format!("{batch} {}", "x".repeat(1_000)) }),
            )
            .await;
        }
        host.client().await.ask("history", json!({ "max_bytes": 1 })).await;
    }
    let kept = host.client().await.history(json!({})).await;
    assert!(
        kept.len() < 1_500 && kept[0]["message"].as_str().unwrap().starts_with("29 "),
        "{}",
        kept.len()
    );
    assert_eq!((mission_ids(&kept), is_halted(&kept)), (vec!["open"], false));
    host.stop().await;
    assert!(is_halted(&Running::start(small()).await.client().await.subscribe(json!({})).await.1));
}

#[tokio::test]
async fn a_stop_gets_through_a_disk_that_takes_no_writes_and_is_stored_once_it_does() {
    let folder = tempfile::tempdir().unwrap();
    let mut host = Running::start(options(&folder)).await;
    host.list("amr").await;
    let blocker = Connection::open(path(&folder, "ledger.db")).unwrap();
    blocker.execute_batch("CREATE TRIGGER full BEFORE INSERT ON rows BEGIN SELECT RAISE(FAIL, 'disk is full'); END").unwrap();

    let mut client = host.client().await;
    assert_eq!(client.halt("amr").await, json!({ "changed": true, "durable": false }));
    while !matches!(host.port.instructions.recv().await.unwrap(), Instruction::Stop(_)) {}
    let (hello, _, seq) = client.subscribe(json!({})).await;
    let seen = json!({ "stream": hello["stream"], "seq": seq });
    let release = json!({ "command_id": "r", "by": "operator", "robot_id": "amr", "seen": seen, "expires_at_uptime_ms": 1e9 });
    assert_eq!(client.ask("robot/release", release).await["data"]["code"], "storage");

    blocker.execute_batch("DROP TRIGGER full").unwrap();
    assert!(
        client
            .history(json!({}))
            .await
            .iter()
            .any(|event| event["disk_fault"].to_string().contains("disk is full"))
    );
    drop(client);
    host.stop().await;
    assert!(is_halted(
        &Running::start(options(&folder)).await.client().await.subscribe(json!({})).await.1
    ));
}

#[test]
fn a_halt_waits_for_a_store_that_is_too_far_behind_to_take_events() {
    let identity = Identity {
        name: "dock".into(),
        family: "dock".into(),
        stream: "run".into(),
        profile: Profile::running("test"),
        started_mono_ms: 0,
    };
    let ((orders, _ordered), (jobs, stalled)) = (mpsc::channel(8), jobs::queue());
    let hub = Hub::start(identity, Default::default(), Vec::new(), Now::read());
    let shared_hub = SharedHub::new(
        hub,
        orders,
        tokio::sync::mpsc::channel(1).0,
        jobs,
        tokio::sync::mpsc::channel(1).0,
    );
    for _ in 0..jobs::MAX_JOBS {
        shared_hub
            .handle(ControlInput::Source(SourceEvent::Event(Body::Notice(Default::default()))));
    }
    let action = Action::HaltRobot { robot_id: "amr".into() };
    shared_hub.handle(ControlInput::Source(SourceEvent::Command { by: "operator".into(), action }));
    shared_hub.close_queues();
    let mut queued = std::iter::from_fn(|| stalled.batch(Duration::ZERO)).flatten();
    assert!(queued.any(|job| matches!(job, Job::Commit(commit) if commit.write.is_some())));
}
