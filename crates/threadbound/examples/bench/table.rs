//! Formats measurements as Markdown tables.

use std::time::Duration;

pub(crate) fn print_table(caption: &str, heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!("{caption}\n\n| {} |\n|{}", heading.join(" | "), "---|".repeat(heading.len()));
    rows.into_iter().for_each(|row| println!("| {} |", row.join(" | ")));
    println!();
}

pub(crate) fn build_row<const N: usize>(name: &str, cells: [String; N]) -> Vec<String> {
    [name.to_owned()].into_iter().chain(cells).collect()
}

pub(crate) fn format_ms(time: Duration) -> String {
    let ms = time.as_secs_f64() * 1000.0;
    format!("{ms:.*}", usize::from(ms < 100.0))
}

pub(crate) fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2]
}

/// Formats the median, and the maximum in parentheses.
pub(crate) fn format_median_and_max(times: impl IntoIterator<Item = Duration>) -> String {
    let times: Vec<_> = times.into_iter().collect();
    format!("{} ({})", format_ms(median(times.clone())), format_ms(times.into_iter().max().unwrap_or_default()))
}

pub(crate) fn format_megabytes(kilobytes: u64) -> String {
    format!("{:.2}", kilobytes as f64 / 1024.0)
}
