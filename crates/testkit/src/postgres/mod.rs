//! A real PostgreSQL server for a test, on loopback. It stops when dropped.

mod tcp_proxy;

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;
use threadbound_gateway::store::admin::copy;
use threadbound_gateway::store::{Engine, Postgres, Sqlite, Tx};

pub use self::tcp_proxy::TcpProxy;
use crate::wait::wait_until;

pub const PASSWORD: &str = "correct-horse-battery";
/// PostgreSQL refuses to run as root.
const NOBODY_UID: u32 = 65534;

pub struct Server {
    port: u16,
    process: Mutex<Option<Child>>,
    database_count: AtomicUsize,
    directory: TempDir,
}

/// An empty database. Its server runs for at least as long.
pub struct Database {
    pub server: Arc<Server>,
    name: String,
    connection: OnceLock<Mutex<Postgres>>,
}

impl Server {
    pub fn start() -> Arc<Self> {
        let directory =
            tempfile::Builder::new().prefix("postgres-").tempdir().expect("a temporary directory can be created");
        // Below the ephemeral port range, so that the port is still free after a restart.
        let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..30_000));
        let port = ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a port is free");
        let server = Self { port, process: Mutex::default(), database_count: AtomicUsize::new(0), directory };
        chown_to_nobody(server.directory.path());
        server.write_file("password", PASSWORD.as_bytes());
        let mut initdb = server.build_command("initdb");
        // A collation that is not bytewise, as most servers have.
        initdb.args(["--locale=C", "--locale-provider=icu", "--icu-locale=en", "--encoding=UTF8", "--no-sync"]);
        initdb.args(["--username=tester", "--pwfile=password", "--auth=scram-sha-256", "--pgdata=data"]);
        assert!(initdb.status().expect("initdb runs").success(), "{}", server.read_log());
        server.start_process();
        Arc::new(server)
    }

    /// Returns the server shared by all concurrently running tests. None of them may stop it.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Server>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap();
        let server = shared.upgrade().unwrap_or_else(Self::start);
        *shared = Arc::downgrade(&server);
        server
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn create_database(self: &Arc<Self>) -> Database {
        let name = format!("test{}", self.database_count.fetch_add(1, Ordering::Relaxed));
        self.execute_as_admin(&format!("CREATE DATABASE {name}"));
        Database { server: self.clone(), name, connection: OnceLock::new() }
    }

    pub fn execute_as_admin(&self, sql: &str) {
        connect(&url(self.port, "postgres")).execute_script(sql).unwrap();
    }

    /// Writes a file that only the server can read, and returns its path.
    pub fn write_file(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::write(&path, content).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o600))).unwrap();
        chown_to_nobody(&path);
        path
    }

    /// Stops the server immediately, as a crash would, so that it must run recovery.
    pub fn stop(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            kill_process(Pid::from_child(&process), Signal::QUIT).ok();
            process.wait().ok();
        }
    }

    pub fn start_process(&self) {
        let mut postgres = self.build_command("postgres");
        postgres.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        // Otherwise recovery syncs each file of each database.
        postgres.args(["-c", "recovery_init_sync_method=syncfs"]);
        *self.process.lock().unwrap() = Some(postgres.spawn().expect("postgres runs"));
        wait_until("PostgreSQL answers", || connect(&url(self.port, "postgres")).execute_script("").is_ok());
    }

    pub fn restart(&self) {
        self.stop();
        self.start_process();
    }

    /// Runs one of PostgreSQL's client programs in the server's directory.
    pub fn run_client(&self, name: &str, args: &[&str]) {
        assert!(self.build_command(name).args(args).status().unwrap().success(), "{}", self.read_log());
    }

    pub fn read_log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap_or_default()
    }

    fn build_command(&self, name: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian_paths = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists());
        let mut command = Command::new(debian_paths.max().unwrap_or_else(|| name.into()));
        let log = File::options().create(true).append(true).open(self.directory.path().join("log")).unwrap();
        command.current_dir(&self.directory).env("LC_ALL", "C").stdout(log.try_clone().unwrap()).stderr(log);
        if geteuid().is_root() {
            command.uid(NOBODY_UID).gid(NOBODY_UID);
        }
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Database {
    pub fn url(&self) -> String {
        self.url_with_port(self.server.port)
    }

    /// Returns the URL for connecting through a proxy on `port`.
    pub fn url_with_port(&self, port: u16) -> String {
        url(port, &self.name)
    }

    /// Copies the database's files. Unlike a dump, the copy has the same object ids, as a replica does.
    pub fn create_snapshot(&self) {
        self.close_connections();
        self.server.execute_as_admin(&format!("CREATE DATABASE {0}_snapshot TEMPLATE {0}", self.name));
    }

    pub fn restore_snapshot(&self) {
        self.close_connections();
        self.server.execute_as_admin(&format!("DROP DATABASE {}", self.name));
        self.server.execute_as_admin(&format!("ALTER DATABASE {0}_snapshot RENAME TO {0}", self.name));
    }

    fn close_connections(&self) {
        *self.connection() = self.open_unmigrated();
        self.server.execute_as_admin(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{}'",
            self.name
        ));
    }

    /// Opens and migrates the database.
    pub fn open(&self) -> Postgres {
        Postgres::open(&self.url().parse().unwrap()).unwrap()
    }

    /// Returns a cached connection, for tests that query repeatedly.
    pub fn connection(&self) -> MutexGuard<'_, Postgres> {
        self.connection.get_or_init(|| Mutex::new(self.open())).lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open_unmigrated(&self) -> Postgres {
        connect(&self.url())
    }
}

/// Returns an in-memory copy of `store`, which tests can query in SQLite's dialect.
pub fn copy_to_sqlite(store: &mut dyn Engine) -> Sqlite {
    let mut sqlite = Sqlite::in_memory().unwrap();
    copy::copy_store(store, &mut sqlite).unwrap();
    sqlite
}

fn url(port: u16, database: &str) -> String {
    format!("postgres://tester:{PASSWORD}@127.0.0.1:{port}/{database}")
}

fn connect(url: &str) -> Postgres {
    Postgres::open_unmigrated(&url.parse().unwrap()).unwrap()
}

fn chown_to_nobody(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY_UID), Some(NOBODY_UID)).expect("root can change a file's owner");
    }
}
