//! Checks that other programs parse the generated service files when paths contain special characters. Nothing is
//! installed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const SPECIAL_CHARS_DIRECTORY: &str = "100% my $HOME & <é>";
const SPECIAL_CHARS_FILE_NAME: &str = r#"it's "%h" ${USER} \n.toml"#;

struct ServiceFile {
    file: PathBuf,
    program: PathBuf,
    config: PathBuf,
    path: String,
    home: TempDir,
}

fn generate_service_file(manager: &str, name: &str) -> ServiceFile {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let directory = home.path().join(SPECIAL_CHARS_DIRECTORY);
    let (program, config, file) =
        (directory.join("threadbound"), directory.join(SPECIAL_CHARS_FILE_NAME), home.path().join(name));
    fs::create_dir(&directory).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_threadbound"), &program).unwrap();
    fs::write(&config, "").unwrap();
    let path = format!("{}:/usr/bin", directory.display());
    let mut command = Command::new(&program);
    command.args(["service", "print", "--manager", manager, "--config"]).arg(&config);
    fs::write(&file, capture_output(command.env_clear().env("HOME", home.path()).env("PATH", &path))).unwrap();
    ServiceFile { file, program, config, path, home }
}

fn capture_output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn systemd_accepts_the_unit_and_parses_its_paths_verbatim() {
    let ServiceFile { file, program, path, home, .. } = generate_service_file("systemd", "threadbound.service");
    let build_verify_command = |log_level| {
        let mut command = Command::new("systemd-analyze");
        command.args(["--user", "verify"]).arg(&file).env_clear().env("SYSTEMD_LOG_LEVEL", log_level);
        command.env("HOME", home.path()).env("XDG_RUNTIME_DIR", home.path());
        command
    };
    assert_eq!(capture_output(&mut build_verify_command("warning")), "");
    let dump = capture_output(&mut build_verify_command("debug"));
    // The dump quotes a command for a shell. `$$` becomes `$` only as the command is run.
    let config = r#"/100% my \$\$HOME & <é>/it's \"%h\" \$\${USER} \\n.toml""#;
    for expected in ["KillMode: process", &format!("Environment: PATH={path}\n"), config] {
        assert!(dump.contains(expected), "{expected} in {dump}");
    }
    fs::remove_file(program).unwrap();
    assert!(
        !build_verify_command("warning").output().unwrap().status.success(),
        "systemd looks for the program where it was"
    );
}

#[test]
fn launch_agent_is_a_valid_plist_with_verbatim_paths() {
    let ServiceFile { file, program, config, path, home: _home } =
        generate_service_file("launchd", "threadbound.plist");
    let to_json = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let plist: Value =
        serde_json::from_str(&capture_output(Command::new("python3").args(["-c", to_json]).arg(file))).unwrap();
    assert_eq!(plist["ProgramArguments"], json!([program, "serve", "--config", config]));
    assert_eq!(plist["EnvironmentVariables"], json!({ "PATH": path }));
    assert_eq!(plist["AbandonProcessGroup"], true);
}
