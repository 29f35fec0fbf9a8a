//! A Synapse server on a loopback port, with federation disabled. Its database and log are kept under `target/tmp`.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};

/// On a busy machine, creating the database takes longer than the default test timeout.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Kills the server when stdin closes, so that even a server stored in a static does not outlive the tests.
const SUPERVISOR_SCRIPT: &str = r#""$@" & read -r _; kill -KILL $!; wait"#;

pub(crate) struct Synapse {
    pub base_url: String,
    port: u16,
    directory: PathBuf,
    supervisor: Option<Child>,
}

impl Synapse {
    /// Starts a server with high rate limits. Each key of `overrides` replaces a setting, or restores its default if
    /// the value is null.
    pub(crate) fn start(name: &str, overrides: &Value) -> Self {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("synapse-{name}"));
        fs::remove_dir_all(&directory).ok();
        fs::create_dir_all(&directory).unwrap();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let high_rate_limit = json!({ "per_second": 1000, "burst_count": 1000 });
        let mut config = json!({
            "server_name": "localhost",
            "listeners": [{ "port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{ "names": ["client"] }] }],
            "database": { "name": "sqlite3", "args": { "database": "homeserver.db" } },
            "signing_key": "ed25519 test AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA",
            "macaroon_secret_key": "test",
            "report_stats": false,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": true,
            "enable_registration_without_verification": true,
            "bcrypt_rounds": 4,
            "filter_timeline_limit": -1,
            "rc_message": high_rate_limit,
            "rc_registration": high_rate_limit,
            "rc_room_creation": high_rate_limit,
            "rc_login": { "address": high_rate_limit },
        });
        let settings = config.as_object_mut().unwrap();
        settings.extend(overrides.as_object().unwrap().clone());
        settings.retain(|_, value| !value.is_null());
        fs::write(directory.join("homeserver.yaml"), config.to_string()).unwrap();
        let mut synapse = Self { base_url: format!("http://127.0.0.1:{port}"), port, directory, supervisor: None };
        synapse.launch();
        synapse
    }

    pub(crate) fn launch(&mut self) {
        let program = env::var_os("REAL_SYNAPSE").expect("run this with `.ci/real matrix`");
        let open_log = || fs::File::options().create(true).append(true).open(self.directory.join("log")).unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", SUPERVISOR_SCRIPT, "sh"]).arg(program).args(["--config-path", "homeserver.yaml"]);
        self.supervisor = Some(
            command
                .current_dir(&self.directory)
                .stdin(Stdio::piped())
                .stdout(open_log())
                .stderr(open_log())
                .spawn()
                .unwrap(),
        );
        let started_at = Instant::now();
        while TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_err() {
            assert!(
                started_at.elapsed() < STARTUP_TIMEOUT,
                "Synapse does not listen: see the log in {}",
                self.directory.display()
            );
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Returns the text in its database, write-ahead log, media store and log.
    pub(crate) fn read_all_files(&self) -> String {
        read_recursively(&self.directory)
    }

    /// Kills the server with SIGKILL: `wait` closes the supervisor's stdin.
    pub(crate) fn kill(&mut self) {
        if let Some(mut supervisor) = self.supervisor.take() {
            supervisor.wait().unwrap();
        }
    }
}

fn read_recursively(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| read_recursively(&entry.path())).collect(),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned(),
    }
}

impl Drop for Synapse {
    fn drop(&mut self) {
        self.kill();
    }
}
