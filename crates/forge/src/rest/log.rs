//! The log of an Actions job.

use reqwest::Url;

use crate::forge::Result;
use crate::http::Client;

/// Downloaded beyond the requested size, for the timestamps and cleanup steps that are then removed.
const EXTRA_BYTES: usize = 256 << 10;
/// GitHub starts the line that reports a failed step with it.
const ERROR_MARKER: &str = "##[error]";

pub(crate) async fn download_log(client: &Client, url: Url, max_bytes: usize) -> Result<Option<String>> {
    let tail = client.download_tail(url, max_bytes.saturating_add(EXTRA_BYTES)).await?;
    Ok(extract_tail(&String::from_utf8_lossy(&tail), max_bytes))
}

/// Returns the last `max_bytes` up to the last error, without timestamps. Returns `None` for an empty log.
pub(crate) fn extract_tail(log: &str, max_bytes: usize) -> Option<String> {
    let mut lines: Vec<_> = log.trim_start_matches('\u{feff}').lines().map(strip_timestamp).collect();
    if let Some(error_index) = lines.iter().rposition(|line| line.starts_with(ERROR_MARKER)) {
        lines.truncate(error_index + 1);
    }
    let text = lines.join("\n");
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..];
    (!tail.trim().is_empty()).then(|| tail.to_owned())
}

fn strip_timestamp(line: &str) -> &str {
    match line.split_once(' ') {
        Some((prefix, rest)) if prefix.ends_with('Z') && prefix.parse::<jiff::Timestamp>().is_ok() => rest,
        _ => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_ends_at_the_last_error_and_has_no_timestamps() {
        let log =
            "\u{feff}2027-01-01T00:00:00.0000000Z né 1\n2027-01-01T00:00:01Z ##[error]exit 1\nPost job cleanup.\n";
        assert_eq!(extract_tail(log, 100).as_deref(), Some("né 1\n##[error]exit 1"));
        assert_eq!(extract_tail(log, 19).as_deref(), Some(" 1\n##[error]exit 1"));
        assert_eq!(extract_tail("\n", 100), None);
    }
}
