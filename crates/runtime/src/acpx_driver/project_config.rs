//! acpx reads `.acpxrc.json` from the repository, which anyone may have written, the agent included. Flags override most
//! of it; this checks the rest just before each call.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde_json::Value;

use super::job::Call;

/// The error completes "The file …".
pub(super) fn validate_call(mut call: Call) -> Result<Call, String> {
    // Node accepts some JSON that `serde_json` rejects, so an unparsable file is rejected too.
    let project_config = read_config(Path::new(".acpxrc.json")).map_err(|error| format!("cannot be read ({error})"))?;
    let has_argument = |predicate: fn(&str) -> bool| call.args.iter().any(|argument| predicate(argument));
    // `auth` becomes the agent's environment, and `mcpServers` are commands that it runs without asking.
    let mut forbidden = vec!["auth", "mcpServers"];
    if has_argument(|argument| argument == "--cwd") && !has_argument(|argument| argument == "--agent") {
        forbidden.push("agents");
    }
    if let Some(key) = forbidden.into_iter().find(|key| is_set(&project_config[key])) {
        return Err(format!("sets `{key}`, which lets a repository run commands without approval"));
    }
    if call.reads_default_permissions {
        let user_config =
            std::env::home_dir().and_then(|home| read_config(&home.join(".acpx/config.json")).ok()).unwrap_or_default();
        let default = project_config["defaultPermissions"].as_str().or(user_config["defaultPermissions"].as_str());
        if default == Some("approve-all") {
            for argument in call.args.iter_mut().filter(|argument| *argument == "--approve-reads") {
                *argument = "--deny-all".into();
            }
        }
    }
    Ok(call)
}

fn read_config(path: &Path) -> serde_json::Result<Value> {
    File::open(path).map_or(Ok(Value::Null), |file| serde_json::from_reader(BufReader::new(file)))
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}
