//! Reads prompts from stdin.

use std::io::{self, BufRead, Read};

use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::session::MAX_PROMPT_BYTES;

/// Allows for the carriage returns that are removed. The gateway enforces the actual prompt limit.
const MAX_INPUT_BYTES: u64 = 2 * MAX_PROMPT_BYTES as u64;

/// All of stdin.
pub(crate) fn read_all() -> Result<String, UserError> {
    read_limited(|stdin, bytes| stdin.read_to_end(bytes)).map(Option::unwrap_or_default)
}

/// Returns `None` at end of input.
pub(crate) fn read_line() -> Result<Option<String>, UserError> {
    read_limited(|stdin, bytes| stdin.read_until(b'\n', bytes))
}

fn read_limited(
    read_into: impl FnOnce(&mut dyn BufRead, &mut Vec<u8>) -> io::Result<usize>,
) -> Result<Option<String>, UserError> {
    let mut bytes = Vec::new();
    let byte_count = read_into(&mut io::stdin().lock().take(MAX_INPUT_BYTES + 1), &mut bytes).map_err(read_error)?;
    if byte_count as u64 > MAX_INPUT_BYTES {
        let cause = format!("The prompt is larger than {} MiB.", MAX_PROMPT_BYTES >> 20);
        return Err(UserError::new(Code::LimitReached, cause, "Put it in a file, and tell the agent to read that."));
    }
    let text = String::from_utf8(bytes).map_err(read_error)?;
    Ok((byte_count > 0).then(|| text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned()))
}

pub(crate) fn read_error(error: impl std::fmt::Display) -> UserError {
    UserError::new(Code::InvalidCommand, format!("Cannot read the input: {error}."), "Send it as UTF-8 text.")
}
