//! The line protocol between the gateway and the driver. After an upgrade a new gateway talks to an old driver, so
//! these types may only be extended.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) number: u64,
    pub(crate) task: Task,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Task {
    Call(Call),
    /// Ends shortly after the process `pid` has exited.
    #[serde(rename = "outlive")]
    WaitForExit {
        pid: u32,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Call {
    pub(crate) args: Vec<String>,
    pub(crate) stdin: String,
    pub(crate) delay: Duration,
    /// If `true`, acpx interprets `--approve-reads` as the `defaultPermissions` of its config files.
    pub(crate) reads_default_permissions: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum JobEnd {
    /// The exit code, or `None` if it was killed by a signal.
    #[serde(rename = "exited")]
    Exited(Option<i32>),
    #[serde(rename = "unlaunched")]
    SpawnFailed(String),
    /// It was not run because of the project's `.acpxrc.json`. Completes "The file …".
    #[serde(rename = "forbidden")]
    Forbidden(String),
}

/// A line from the driver: `7 TEXT` is a line that job 7 printed, and `7!JSON` is its `JobEnd`.
pub(crate) enum DriverLine<'a> {
    Output(&'a str),
    End(JobEnd),
}

impl JobEnd {
    pub(crate) fn encode_line(&self, number: u64) -> Vec<u8> {
        format!("{number}!{}\n", serde_json::json!(self)).into_bytes()
    }
}

impl<'a> DriverLine<'a> {
    pub(crate) fn format_output_prefix(number: u64) -> String {
        format!("{number} ")
    }

    pub(crate) fn parse(line: &'a str) -> Option<(u64, Self)> {
        let (number, rest) = line.split_at(line.find([' ', '!'])?);
        let parsed = match rest.strip_prefix('!') {
            Some(end) => Self::End(serde_json::from_str(end).ok()?),
            None => Self::Output(rest.trim()),
        };
        Some((number.parse().ok()?, parsed))
    }
}
