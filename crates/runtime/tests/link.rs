//! Tests of the gateway's side of a keeper connection, against a fake keeper.

use std::fs;

use threadbound_runtime::keeper::{ExitReason, Incarnation, KeeperEvent, KeeperLauncher, ProcessLauncher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;

#[tokio::test]
async fn keeper_with_unknown_version_receives_no_messages_and_its_output_is_kept() {
    let directory = tempfile::tempdir().unwrap();
    let keeper_dir = directory.path().join("k");
    fs::create_dir(&keeper_dir).unwrap();
    fs::write(keeper_dir.join("output-0"), "so far").unwrap();
    let listener = UnixListener::bind(keeper_dir.join("socket")).unwrap();

    let mut connection =
        ProcessLauncher::new(directory.path().into()).open_connection(&Incarnation("k".into()), None, 0);
    let (mut gateway, _) = listener.accept().await.unwrap();
    gateway.write_all(&[0xff]).await.unwrap();

    assert_eq!(gateway.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(
        connection.events.recv().await,
        Some(KeeperEvent::Output { bytes: b"so far".into(), last_accepted_frame: 0 })
    );
    assert!(
        matches!(connection.events.recv().await, Some(KeeperEvent::Exit(exit)) if exit.reason == ExitReason::KeeperLost)
    );
}

#[tokio::test]
async fn heartbeats_continue_while_output_is_not_read() {
    let encode_message = |kind: u8, number: u64, text: &str| {
        [&[kind][..], &number.to_be_bytes(), &(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
    };
    let (hello, attach, output) =
        (encode_message(0x81, 0, ""), encode_message(1, 0, ""), encode_message(7, 0, "unread"));
    let (heartbeat_interval, heartbeat) = (encode_message(10, 1, ""), encode_message(11, 0, ""));
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("k")).unwrap();
    let listener = UnixListener::bind(directory.path().join("k/socket")).unwrap();

    let _connection = ProcessLauncher::new(directory.path().into()).open_connection(&Incarnation("k".into()), None, 0);
    let (mut gateway, _) = listener.accept().await.unwrap();
    let mut received = [0; 13];
    gateway.write_all(&hello).await.unwrap();
    gateway.read_exact(&mut received).await.unwrap();
    assert_eq!(received[..], attach);

    gateway.write_all(&[heartbeat_interval, output.repeat(500)].concat()).await.unwrap();
    for _ in 0..20 {
        gateway.read_exact(&mut received).await.unwrap();
        assert_eq!(received[..], heartbeat);
    }
}
