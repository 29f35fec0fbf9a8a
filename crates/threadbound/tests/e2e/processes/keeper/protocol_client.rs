//! A minimal client for a real keeper that runs a shell script. Keepers outlive upgrades, so version 1 of the protocol
//! is implemented here independently of the production code.

use std::fs;
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use threadbound_testkit::wait::{WAIT_TIMEOUT, wait_until};

const HELLO: u8 = 0x81;
const ATTACH: u8 = 1;
pub(crate) const FRAME: u8 = 2;
pub(crate) const ACK: u8 = 3;
pub(crate) const STOP: u8 = 4;
pub(crate) const REQUEST_CREDIT: u8 = 5;
pub(crate) const CREDIT: u8 = 6;
const OUTPUT: u8 = 7;

pub(crate) struct Keeper {
    keeper_directory: PathBuf,
    fork_server: Child,
    _control_socket: UnixStream,
    _temp_directory: TempDir,
}

impl Keeper {
    pub(crate) fn start(script: &str) -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let keeper_directory = temp_directory.path().canonicalize().unwrap().join("k");
        fs::create_dir(&keeper_directory).unwrap();
        let launch_spec = json!({
            "program": "/bin/sh", "args": ["-c", script], "cwd": keeper_directory,
            "grace": WAIT_TIMEOUT, "stop_timeout": Duration::from_millis(300),
        });
        fs::write(keeper_directory.join("orders.json"), launch_spec.to_string()).unwrap();
        let (control_socket, fork_server_socket) = UnixStream::pair().unwrap();
        send_fork_request(&control_socket, &UnixListener::bind(keeper_directory.join("socket")).unwrap());
        let mut fork_server = Command::new(crate::processes::keeper::BINARY);
        fork_server
            .arg("keeper")
            .arg(keeper_directory.parent().unwrap())
            .env("THREADBOUND_KEEPER", keeper_directory.with_file_name(".nursery"));
        let fork_server = fork_server.stdin(OwnedFd::from(fork_server_socket)).spawn().unwrap();
        Self { keeper_directory, fork_server, _control_socket: control_socket, _temp_directory: temp_directory }
    }

    pub(crate) fn connect(&self) -> KeeperConnection {
        let mut connection = KeeperConnection(UnixStream::connect(self.keeper_directory.join("socket")).unwrap());
        connection.0.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        connection.read_message(HELLO);
        connection
    }

    pub(crate) fn attach(&self, offset: u64) -> KeeperConnection {
        let mut connection = self.connect();
        connection.send(ATTACH, offset, "");
        connection
    }

    pub(crate) fn spool_size(&self) -> u64 {
        let files = fs::read_dir(&self.keeper_directory).unwrap().flatten();
        let segments = files.filter(|file| file.file_name().to_string_lossy().starts_with("output-"));
        segments.filter_map(|file| Some(file.metadata().ok()?.len())).sum()
    }

    pub(crate) fn read_spool(&self) -> String {
        fs::read_to_string(self.keeper_directory.join("output-0")).unwrap()
    }

    pub(crate) fn wait_for_exit_record(&self) -> Value {
        serde_json::from_slice(&wait_until("the keeper ends", || {
            fs::read(self.keeper_directory.join("exit.json")).ok()
        }))
        .unwrap()
    }
}

impl Drop for Keeper {
    /// The fork server exits when its last keeper does.
    fn drop(&mut self) {
        let tree_identity: Value =
            serde_json::from_slice(&fs::read(self.keeper_directory.join("tree.json")).unwrap()).unwrap();
        if !self.keeper_directory.join("exit.json").exists() {
            let _ = kill_process(
                Pid::from_raw(tree_identity["keeper"]["pid"].as_i64().unwrap() as i32).unwrap(),
                Signal::TERM,
            );
        }
        let _ = self.fork_server.wait();
    }
}

fn send_fork_request(control_socket: &UnixStream, listener: &UnixListener) {
    let launch_env = tempfile::tempfile().unwrap();
    launch_env.write_all_at(br#"{"incarnation": "k", "env": {"PATH": "/usr/bin:/bin"}}"#, 0).unwrap();
    let (mut buffer, descriptors) = ([MaybeUninit::uninit(); 64], [listener.as_fd(), launch_env.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut buffer);
    assert!(control.push(SendAncillaryMessage::ScmRights(&descriptors)));
    sendmsg(control_socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty()).unwrap();
}

pub(crate) struct KeeperConnection(UnixStream);

impl KeeperConnection {
    pub(crate) fn send(&mut self, kind: u8, number: u64, text: &str) {
        let length = (text.len() as u32).to_be_bytes();
        self.0.write_all(&[&[kind][..], &number.to_be_bytes(), &length, text.as_bytes()].concat()).unwrap();
    }

    /// Skips messages until one of type `kind` arrives, and returns its payload.
    pub(crate) fn read_message(&mut self, kind: u8) -> Vec<u8> {
        loop {
            let mut header = [0; 13];
            self.0.read_exact(&mut header).unwrap();
            let mut bytes = vec![0; u32::from_be_bytes(header[9..].try_into().unwrap()) as usize];
            self.0.read_exact(&mut bytes).unwrap();
            if header[0] == kind {
                return bytes;
            }
        }
    }

    #[track_caller]
    pub(crate) fn expect_output(&mut self, text: &str) {
        let mut output = Vec::new();
        while output.len() < text.len() {
            output.extend(self.read_message(OUTPUT));
        }
        assert_eq!(String::from_utf8_lossy(&output), text);
    }

    #[track_caller]
    pub(crate) fn expect_disconnect(mut self) {
        self.0.read_to_end(&mut Vec::new()).unwrap();
    }
}
