//! Reads the rows in an OpenClaw state directory, without modifying it. Later versions store them in a database and may
//! leave the old files behind, so each kind of row is read from the files only if the database has none.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::text;

use super::database;
use super::row::{Row, SourceData};
use crate::terminal::markdown::format_path;

pub(super) const AGENTS_DIRECTORY: &str = "agents";
pub(super) const SESSIONS_FILE: &str = "sessions/sessions.json";
pub(super) const BINDINGS_FILE: &str = "discord/thread-bindings.json";
const DATABASE_FILE: &str = "state/openclaw.sqlite";
const MAX_FILE_BYTES: u64 = 256 << 20;

type Rows = BTreeMap<String, Box<RawValue>>;

#[derive(Deserialize)]
struct BindingsFile {
    version: u64,
    bindings: Rows,
}

pub(crate) fn read_source(directory: &Path) -> Result<SourceData, UserError> {
    let (database, bindings) =
        (path_if_exists(directory.join(DATABASE_FILE))?, path_if_exists(directory.join(BINDINGS_FILE))?);
    let sessions = list_session_files(directory)?;
    if database.is_none() && sessions.is_empty() {
        let cause = format!(
            "{} contains neither `{AGENTS_DIRECTORY}/*/{SESSIONS_FILE}` nor `{DATABASE_FILE}`.",
            format_path(directory)
        );
        return Err(UserError::new(
            Code::InvalidCommand,
            cause,
            "Pass OpenClaw's state directory to `--from`, such as `~/.openclaw`.",
        ));
    }
    let mut source = match database {
        Some(file) => database::read_database(&file).map_err(|error| read_error(&file, error))?,
        None => SourceData::default(),
    };
    if source.sessions.is_empty() {
        for file in sessions {
            source.sessions.extend(into_rows(parse_json_file(&file)?));
        }
    } else {
        source.superseded.extend(sessions);
    }
    match bindings {
        Some(file) if source.bindings.is_empty() => match parse_json_file(&file)? {
            BindingsFile { version: 1, bindings } => source.bindings.extend(into_rows(bindings)),
            BindingsFile { version, .. } => return Err(read_error(&file, format!("its version is {version}, not 1"))),
        },
        file => source.superseded.extend(file),
    }
    Ok(source)
}

fn list_session_files(directory: &Path) -> Result<Vec<PathBuf>, UserError> {
    let Some(agents) = path_if_exists(directory.join(AGENTS_DIRECTORY))? else { return Ok(Vec::new()) };
    let listing = fs::read_dir(&agents).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut directories: Vec<PathBuf> = listing.map_err(|error| read_error(&agents, error))?;
    directories.sort();
    directories
        .iter()
        .filter(|agent_directory| agent_directory.is_dir())
        .filter_map(|agent_directory| path_if_exists(agent_directory.join(SESSIONS_FILE)).transpose())
        .collect()
}

/// An inaccessible directory is an error, and must not be treated as empty.
fn path_if_exists(path: PathBuf) -> Result<Option<PathBuf>, UserError> {
    Ok(path.try_exists().map_err(|error| read_error(&path, error))?.then_some(path))
}

fn parse_json_file<T: DeserializeOwned>(file: &Path) -> Result<T, UserError> {
    let text = File::open(file).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES + 1)));
    let text = text.map_err(|error| read_error(file, error))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(read_error(file, format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| read_error(file, error))
}

fn into_rows(rows: Rows) -> impl Iterator<Item = Row> {
    rows.into_iter().map(|(key, value)| Row { key, json: value.get().to_owned() })
}

fn read_error(file: &Path, problem: impl Display) -> UserError {
    let cause = format!("Nothing was imported, because {} cannot be read.", format_path(file));
    let fix = "Stop OpenClaw, then repair or rename the file, and import again.";
    UserError::new(Code::InvalidCommand, cause, fix).with_detail(&text::truncate(&problem.to_string(), 300))
}
