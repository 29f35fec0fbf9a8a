use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Access::{Connect, Hidden, Private, Read, Write};
use super::*;
use crate::error::UserError;

const MECHANISMS: [Mechanism; 3] = [Mechanism::Bubblewrap, Mechanism::Landlock, Mechanism::Seatbelt];
const STORE: &str = "/home/u/data/store";
const GATEWAY_FILES: [&str; 5] = [
    "/home/u/data/config.toml",
    "/home/u/data/config.toml~",
    STORE,
    "/home/u/data/store-wal",
    "/home/u/data/store.run/agents/files/other/1-a.png",
];

/// Maps each file to its text, or to `-> TARGET` for a symlink. Directories are implied.
struct Disk(BTreeMap<PathBuf, String>);

impl FileSystem for Disk {
    fn inspect(&self, path: &Path) -> Option<Entry> {
        match self.0.get(path) {
            Some(text) => Some(text.strip_prefix("-> ").map_or(Entry::File, |target| Entry::Link(target.into()))),
            None => self.0.keys().any(|file| file.starts_with(path)).then_some(Entry::Directory),
        }
    }

    fn list_directory(&self, path: &Path) -> Vec<(String, Entry)> {
        let names = self.0.keys().filter_map(|file| file.strip_prefix(path).ok()?.iter().next()?.to_str());
        names.filter_map(|name| Some((name.to_owned(), self.inspect(&path.join(name))?))).collect()
    }

    fn read_text(&self, path: &Path, _max_bytes: usize) -> Option<String> {
        self.0.get(path).filter(|text| !text.starts_with("-> ")).cloned()
    }
}

struct Fixture {
    disk: Disk,
    request: PolicyRequest,
    env: BTreeMap<String, String>,
    git_config: Vec<(String, String)>,
}

impl Fixture {
    fn new() -> Self {
        let gateway = GatewayPaths {
            private_paths: ["/home/u/data/config.toml", STORE, "/home/u/data/store.run"].map(PathBuf::from).into(),
            workspace_roots: vec!["/home/u/code".into()],
            worktrees_directory: "/home/u/data/store.worktrees".into(),
            tools_socket: "/home/u/data/store.run/agents/tools.sock".into(),
            attachments_directory: "/home/u/data/store.run/agents/files/own".into(),
            caches_directory: "/home/u/data/store.run/caches".into(),
        };
        let mut fixture = Self {
            disk: Disk(GATEWAY_FILES.map(|path| (path.into(), String::new())).into()),
            request: PolicyRequest { cwd: "/home/u/code/shop".into(), gateway, ..PolicyRequest::default() },
            env: [("HOME".into(), "/home/u".into()), ("PATH".into(), "/bin".into())].into(),
            git_config: Vec::new(),
        };
        fixture.add_files("/usr/bin/sh /usr/bin/threadbound /etc/hosts /run/docker.sock /tmp/x /home/u/data/notes");
        fixture.add_files("/home/u/.ssh/id /home/u/.bashrc /home/u/code/other/.env /home/u/code/shop/src/main.rs");
        fixture.add_files("/home/u/code/shop/.git/HEAD /home/u/code/shop/.git/config /home/u/code/shop/.git/refs/x");
        fixture.add_file("/bin", "-> usr/bin");
        fixture
    }

    fn add_file(&mut self, path: &str, text: &str) {
        self.disk.0.insert(path.into(), text.into());
    }

    fn add_files(&mut self, paths: &str) {
        paths.split(' ').for_each(|path| self.add_file(path, ""));
    }

    /// Adds a worktree of `shop`, and makes it the session's directory.
    fn add_worktree(&mut self, name: &str) {
        let root = format!("/home/u/data/store.worktrees/{name}");
        let git_directory = format!("/home/u/code/shop/.git/worktrees/{name}");
        self.add_file(&format!("{root}/.git"), &format!("gitdir: {git_directory}\n"));
        self.add_file(&format!("{git_directory}/gitdir"), &format!("{root}/.git\n"));
        self.request.cwd = root.into();
    }

    fn compute(&self, mechanism: Mechanism) -> Result<Policy, UserError> {
        let host = Host {
            file_system: &self.disk,
            mechanism,
            env: &self.env,
            is_root: false,
            executable: Path::new("/usr/bin/threadbound"),
            temporary_directory: None,
            git_config: &self.git_config,
        };
        compute_policy(&self.request, &host)
    }

    #[track_caller]
    fn assert_access(&self, mechanisms: &[Mechanism], expected: Access, paths: &str) {
        for &mechanism in mechanisms {
            let policy = self.compute(mechanism).unwrap();
            for path in paths.split(' ').map(Path::new) {
                let actual = match mechanism {
                    // Its rules add up.
                    Mechanism::Landlock => path.ancestors().filter_map(|path| policy.rules.get(path).copied()).max(),
                    _ => Some(policy.get_access(path)),
                };
                let is_unreadable = |access: &Access| expected == Hidden && matches!(access, Private | Connect);
                let actual = actual.filter(|access| !is_unreadable(access)).unwrap_or(Hidden);
                assert_eq!(actual, expected, "{} under {mechanism}", path.display());
            }
        }
    }
}

#[test]
fn default_policy_grants_only_the_session_directory_and_the_system() {
    let fixture = Fixture::new();
    fixture.assert_access(&MECHANISMS, Write, "/home/u/code/shop/new /home/u/code/shop/.git/index");
    fixture.assert_access(&MECHANISMS, Read, "/usr/bin/sh /etc/hosts /home/u/data/store.run/agents/files/own/1-a");
    fixture.assert_access(&MECHANISMS, Connect, "/home/u/data/store.run/agents/tools.sock");
    fixture.assert_access(
        &MECHANISMS,
        Hidden,
        "/home/u/.ssh/id /home/u/.bashrc /home/u/code/other/.env /run/docker.sock",
    );
    fixture.assert_access(&MECHANISMS, Hidden, &GATEWAY_FILES.join(" "));
    assert_eq!(fixture.compute(Mechanism::Bubblewrap).unwrap().links[Path::new("/bin")], Path::new("usr/bin"));
}

#[test]
fn git_hooks_and_config_are_read_only_unless_granted_by_name() {
    let mut fixture = Fixture::new();
    fixture.add_file("/home/u/code/shop/.git/config", "[core]\n\thooksPath = .husky/_\n");
    fixture.add_files("/home/u/code/shop/.husky/_/h /home/u/code/shop/.git/modules/a/b/HEAD");
    fixture.add_files("/home/u/code/shop/.git/modules/a/b/config /home/u/code/shop/.mcp.json");
    let protected = ".git/config .git/hooks .git/worktrees .husky/_ .git/modules/a/b/config .mcp.json";
    for path in protected.split(' ').map(|name| format!("/home/u/code/shop/{name}")) {
        fixture.assert_access(&[Mechanism::Bubblewrap, Mechanism::Seatbelt], Read, &path);
    }
    assert_eq!(fixture.compute(Mechanism::Bubblewrap).unwrap().rules[Path::new("/home/u/code/shop/.git")], Write);

    fixture.request.settings.write_paths.push("/home/u/code/shop/.git/config".into());
    fixture.assert_access(&MECHANISMS, Write, "/home/u/code/shop/.git/config");
}

#[test]
fn worktree_session_writes_only_its_own_git_metadata() {
    let mut fixture = Fixture::new();
    fixture.add_worktree("other");
    fixture.add_worktree("own");
    let in_repository = |names: &str| names.replace('@', "/home/u/code/shop/.git/");
    fixture.assert_access(&MECHANISMS, Write, &in_repository("@refs/x @logs/x @worktrees/own/index"));
    fixture.assert_access(&MECHANISMS, Read, &in_repository("@config @hooks/x @commondir @worktrees/other/HEAD"));
    fixture.assert_access(&MECHANISMS, Hidden, "/home/u/data/store.worktrees/other/.git /home/u/code/shop/src");
    fixture.assert_access(&[Mechanism::Bubblewrap], Read, "/home/u/data/store.worktrees/own/.git");
}

#[test]
fn subdirectory_session_reads_its_checkout_unless_that_is_the_home_directory() {
    let mut fixture = Fixture::new();
    fixture.request.cwd = "/home/u/code/shop/src".into();
    fixture.assert_access(&MECHANISMS, Read, "/home/u/code/shop/README.md");
    fixture.assert_access(&MECHANISMS, Write, "/home/u/code/shop/.git/index");

    fixture.add_files("/home/u/.git/HEAD");
    fixture.request.cwd = "/home/u/code/other".into();
    fixture.assert_access(&MECHANISMS, Hidden, "/home/u/.git/HEAD /home/u/.bashrc");
}

#[test]
fn planted_links_grant_nothing() {
    let mut fixture = Fixture::new();
    fixture.add_worktree("own");
    fixture.add_file("/home/u/code/shop/.git/objects", "-> /home/u/.ssh");
    fixture.add_file("/home/u/code/shop/bin", "-> /home/u/.ssh");
    fixture.add_file("/home/u/code/other/bin/tool", "-> /home/u/.bashrc");
    fixture.env.insert("PATH".into(), "/home/u/code/shop/bin:/home/u/code/other/bin:/home/u".into());
    fixture.assert_access(&MECHANISMS, Hidden, "/home/u/.ssh/id /home/u/.bashrc");

    fixture.add_file("/home/u/code/other/.git", "gitdir: /home/u/code/shop/.git/worktrees/own");
    fixture.request.cwd = "/home/u/code/other".into();
    fixture.assert_access(&MECHANISMS, Hidden, "/home/u/code/shop/.git/HEAD");

    fixture.request.settings.read_paths.push("/home/u/code/shop/bin".into());
    assert!(fixture.compute(Mechanism::Bubblewrap).unwrap_err().cause.contains("`readPaths` entry"));
    fixture.request.cwd = "/home/u/code/shop/bin".into();
    assert!(fixture.compute(Mechanism::Bubblewrap).unwrap_err().cause.contains("session's directory"));
}

#[test]
fn no_grant_exposes_the_gateway_files() {
    for path in ["/", "/home/u", "/home/u/data", STORE, "/home/u/data/store.run/agents/files"] {
        for access in [Read, Write] {
            let mut fixture = Fixture::new();
            fixture.add_worktree("other");
            fixture.add_worktree("own");
            let settings = &mut fixture.request.settings;
            if access == Read { &mut settings.read_paths } else { &mut settings.write_paths }.push(path.into());
            fixture.assert_access(&MECHANISMS, Hidden, &GATEWAY_FILES.join(" "));
            fixture.assert_access(
                &MECHANISMS,
                Hidden,
                "/home/u/data/store-shm /home/u/data/store.worktrees/other/.git",
            );
            fixture.assert_access(&MECHANISMS, Hidden, "/home/u/.ssh/id /run/docker.sock");
            fixture.assert_access(&MECHANISMS, Write, "/home/u/data/store.worktrees/own/new");
            let covers_notes = Path::new("/home/u/data").starts_with(path);
            fixture.assert_access(&MECHANISMS, if covers_notes { access } else { Hidden }, "/home/u/data/notes");
        }
    }
}

#[test]
fn session_directory_that_covers_the_gateway_files_is_masked_or_rejected() {
    let mut fixture = Fixture::new();
    fixture.request.cwd = "/home/u".into();
    fixture.assert_access(&[Mechanism::Bubblewrap, Mechanism::Seatbelt], Hidden, &GATEWAY_FILES.join(" "));
    fixture.assert_access(&[Mechanism::Bubblewrap, Mechanism::Seatbelt], Read, "/home/u/.bashrc");
    assert!(fixture.compute(Mechanism::Landlock).unwrap_err().fix.contains("bubblewrap"));
    for cwd in ["/home/u/data", "/home/u/data/store.run/agents"] {
        fixture.request.cwd = cwd.into();
        assert!(MECHANISMS.iter().all(|&mechanism| fixture.compute(mechanism).is_err()), "{cwd}");
    }
}

#[test]
fn toolchains_are_readable_without_their_credentials() {
    let mut fixture = Fixture::new();
    let readable = "/home/u/.cargo/bin/cargo /home/u/.rustup/settings.toml /home/u/.pyenv/versions/3/bin/python \
        /home/u/.pyenv/shims/python /home/u/.local/share/uv/tools/ruff/bin/ruff /home/u/sdk/lib/a /home/u/sdk/bin/a \
        /home/u/agent/dist/index.js /home/u/agent/dist/b.js /home/u/agent/package.json /home/u/agent/node_modules/a";
    let hidden =
        "/home/u/.cargo/credentials.toml /home/u/.local/share/keyrings/login /home/u/sdk/.env /home/u/agent/.env";
    fixture.add_files(readable);
    fixture.add_files(hidden);
    fixture.add_file("/home/u/.local/bin/ruff", "-> ../share/uv/tools/ruff/bin/ruff");
    fixture.add_file("/home/u/.npmrc", "registry=https://a.example/\n//a.example/:_authToken=x\n");
    fixture.add_file("/home/u/.pip/pip.conf", "[global]\nindex-url = https://a.example/simple\n");
    let search_path = "/home/u/.cargo/bin:/home/u/.pyenv/shims:/home/u/.local/bin:/home/u/sdk/bin";
    fixture.env.insert("PATH".into(), search_path.into());
    fixture.request.programs = vec!["/home/u/agent/dist/index.js".into(), "/home/u/.ssh".into()];
    fixture.assert_access(&MECHANISMS, Read, &format!("{readable} /home/u/.pip/pip.conf"));
    fixture.assert_access(&MECHANISMS, Hidden, &format!("{hidden} /home/u/.npmrc /home/u/.ssh/id"));
}

#[test]
fn agent_state_is_writable_except_for_its_settings() {
    let mut fixture = Fixture::new();
    fixture.add_files("/home/u/.agent/login /home/u/.agent/status.sh /home/u/dotfiles/skills/a");
    fixture.add_file("/home/u/.agent/skills", "-> ../dotfiles/skills");
    fixture.add_file("/home/u/.agent/key.sh", "-> ../.ssh/id");
    fixture.request.agent_files.state.push(StateDirectory {
        path: "$AGENT_HOME|~/.agent".into(),
        autoloaded: vec!["settings.json".into(), "skills/".into()],
        read_only: vec!["*.sh".into()],
        private: vec!["snapshots".into()],
    });
    fixture.assert_access(&MECHANISMS, Write, "/home/u/.agent/login");
    fixture.assert_access(&MECHANISMS, Read, "/home/u/dotfiles/skills/a");
    fixture.assert_access(&MECHANISMS, Hidden, "/home/u/.ssh/id");
    fixture.assert_access(&[Mechanism::Bubblewrap], Read, "/home/u/.agent/settings.json /home/u/.agent/status.sh");
    fixture.assert_access(&[Mechanism::Bubblewrap], Private, "/home/u/.agent/snapshots");
    let placeholders = fixture.compute(Mechanism::Bubblewrap).unwrap().placeholders;
    assert_eq!(placeholders[Path::new("/home/u/.agent/settings.json")].as_deref(), Some("{}\n"));

    fixture.env.insert("AGENT_HOME".into(), "/home/u/moved".into());
    fixture.assert_access(&MECHANISMS, Hidden, "/home/u/.agent/login");
    fixture.assert_access(&MECHANISMS, Write, "/home/u/moved/login");
}

#[test]
fn caches_are_per_repository_and_git_gets_only_the_identity() {
    let mut fixture = Fixture::new();
    let config = [("user.name", "A \"B\""), ("http.extraheader", "secret"), ("commit.gpgsign", "true")];
    fixture.git_config = config.map(|(key, value)| (key.into(), value.into())).into();
    let checkout = fixture.compute(Mechanism::Bubblewrap).unwrap();
    assert_eq!(
        checkout.cache_files[Path::new(&checkout.env["GIT_CONFIG_GLOBAL"])],
        "[user]\n\tname = \"A \\\"B\\\"\"\n"
    );
    fixture.add_worktree("own");
    fixture.assert_access(&MECHANISMS, Write, &checkout.env["CARGO_HOME"]);
    fixture.request.cwd = "/home/u/code/other".into();
    fixture.assert_access(&MECHANISMS, Hidden, &checkout.env["CARGO_HOME"]);
}
