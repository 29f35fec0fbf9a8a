//! Finds when a provider's limit resets.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::{Date, Time};
use regex_lite::{Captures, Regex};

use crate::time::{Timestamp, parse_duration};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// A clock time in text omits the seconds.
const ROUNDING_MARGIN: Duration = Duration::from_secs(60);
/// A clock time this recent has just passed, and does not mean tomorrow.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(120);

static INSTANT: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"\|(\d{10})\b|(\d{4}-\d\d-\d\dT\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:\d\d))"));
static DELAY: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r"(?:again|retry|resets?) (?:in|after) ((?:\d+(?:\.\d+)? ?(?:ms|[dhms][a-z]*) ?)+)")
});
/// Such as `resets Jan 12, 5:30pm (Europe/Berlin)` or `regain access on 2027-02-01 at 00:00 UTC`.
static CLOCK_TIME: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(concat!(
        r"(?:resets?|again|access) (?:at |on )?",
        r"(?:(?:(?P<date>\d{4}-\d\d-\d\d)|(?P<month>[a-z]{3})[a-z]* (?P<day>\d\d?)(?:[a-z]{2})?(?:, \d{4})?),? (?:at )?)?",
        r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<meridiem>am|pm)? ?\(?(?P<zone>UTC|GMT|[a-z]+/[a-z_/+\d-]+)",
    ))
});

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid")
}

/// Parses RFC 3339, or seconds or milliseconds since the Unix epoch.
pub(super) fn parse_instant(value: &str) -> Option<Timestamp> {
    const MIN_MILLIS: f64 = 1e11;
    let millis = match value.parse::<f64>() {
        Ok(number) if number < MIN_MILLIS => (number * 1000.0) as i64,
        Ok(number) => number as i64,
        Err(_) => value.parse::<jiff::Timestamp>().ok()?.as_millisecond(),
    };
    Some(Timestamp::from_millis(millis))
}

/// Returns `None` if `text` names no time, or a clock time without its zone.
pub(crate) fn find_reset_time(text: &str, now: Timestamp) -> Option<Timestamp> {
    let find_instant = || parse_instant(INSTANT.captures(text)?.iter().skip(1).flatten().next()?.as_str());
    let find_delay = || Some(now + parse_duration(DELAY.captures(text)?[1].trim())?);
    let find_clock_time = || Some(resolve_clock_time(&CLOCK_TIME.captures(text)?, now)? + ROUNDING_MARGIN);
    find_delay().or_else(find_clock_time).or_else(find_instant)
}

/// Returns the next occurrence of the time.
fn resolve_clock_time(captures: &Captures, now: Timestamp) -> Option<Timestamp> {
    let get_text = |name| captures.name(name).map(|group| group.as_str().to_lowercase());
    let get_number = |name| get_text(name)?.parse::<i8>().ok();
    let hour = match (get_number("hour")?, get_text("meridiem").as_deref()) {
        (hour, Some("pm")) => hour % 12 + 12,
        (hour, Some(_)) => hour % 12,
        (hour, None) => hour,
    };
    let time = Time::new(hour, get_number("minute").unwrap_or(0), 0, 0).ok()?;
    let zone = jiff::tz::TimeZone::get(&captures["zone"]).ok()?;
    let earliest = jiff::Timestamp::from_millisecond((now - MAX_CLOCK_SKEW).millis()).ok()?;
    let today = zone.to_datetime(earliest).date();
    let dates = match (get_text("date"), get_text("month")) {
        (Some(date), _) => vec![date.parse().ok()?],
        (None, Some(month)) => {
            let month = i8::try_from(MONTHS.iter().position(|name| *name == month)? + 1).ok()?;
            let day = get_number("day")?;
            (today.year()..=today.year() + 1).filter_map(|year| Date::new(year, month, day).ok()).collect()
        }
        (None, None) => vec![today, today.checked_add(1.day()).ok()?],
    };
    let mut instants = dates.into_iter().filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok());
    instants.find(|instant| *instant >= earliest).map(|instant| Timestamp::from_millis(instant.as_millisecond()))
}
