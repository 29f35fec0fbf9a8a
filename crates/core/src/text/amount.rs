//! Formats costs and token counts.

use super::measure::truncate;
use super::quote::escape_markdown;

const MAX_CURRENCY_UNITS: usize = 8;

/// Markdown such as `1.50 USD`. A small cost has more decimals, so that it never reads as zero.
pub fn format_cost(amount: f64, currency: &str) -> String {
    let precision = match amount {
        0.0 | 0.01.. => 2,
        0.0001.. => 4,
        _ => 6,
    };
    format!("{amount:.precision$} {}", escape_markdown(&truncate(currency, MAX_CURRENCY_UNITS)))
}

/// Such as `1,234,567 tokens`.
pub fn format_token_count(count: i64) -> String {
    let mut digits = count.to_string();
    for index in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(index, ',');
    }
    format!("{digits} token{}", if count == 1 { "" } else { "s" })
}
