//! Parses when a schedule runs: a duration, a time of day, a date or a cron expression.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{ToSpan, ZonedDateTime};
use serde::{Deserialize, Serialize};

use crate::error::{Code, UserError};
use crate::text;
use crate::time::{Timestamp, parse_duration};

const FORMAT_HINT: &str = "Use a value such as `2h`, `17:30`, `\"2027-03-01 09:00\"` or, to repeat, `\"0 9 * * 1-5\"`.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    zone: String,
    #[serde(flatten)]
    rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    At(Timestamp),
    Cron(String),
}

impl Timing {
    /// Without a zone, times are UTC.
    pub fn parse(input: &str, zone: Option<&str>, now: Timestamp) -> Result<Self, UserError> {
        let quote_input = |input| text::format_inline_code(&text::truncate(input, 60));
        let build_error = |cause: String, fix: &str| UserError::new(Code::InvalidCommand, cause, fix);
        let name = zone.unwrap_or("UTC").trim();
        let zone = TimeZone::get(name).map_err(|_| {
            build_error(
                format!("{} is not a time zone.", quote_input(name)),
                "Use an IANA name such as `Europe/Berlin` or `America/New_York`.",
            )
        })?;
        let normalized = input.split_whitespace().collect::<Vec<_>>().join(" ");
        let rule = match parse_instant(&normalized, now, &zone) {
            Some(at) if at <= now => {
                return Err(build_error(
                    format!("{} is in the past.", quote_input(input)),
                    "Use a time in the future.",
                ));
            }
            Some(at) => Rule::At(at),
            None => Rule::Cron(normalized),
        };
        let timing = Self { zone: zone.iana_name().unwrap_or(name).into(), rule };
        timing
            .first_occurrence(now)
            .and_then(|first| timing.to_zoned_datetime(first))
            .map(|_| timing)
            .ok_or_else(|| build_error(format!("Invalid schedule {}: expected a duration, a time, a date or a cron expression with a future occurrence.", quote_input(input)), FORMAT_HINT))
    }

    pub fn first_occurrence(&self, now: Timestamp) -> Option<Timestamp> {
        if let Rule::At(at) = self.rule { Some(at) } else { self.next_occurrence_after(now) }
    }

    pub(super) fn next_occurrence_after(&self, time: Timestamp) -> Option<Timestamp> {
        let next =
            parse_cron(self.cron_expression()?)?.find_next_occurrence(&self.to_zoned_datetime(time)?, false).ok()?;
        Some(to_timestamp(&next))
    }

    pub(super) fn cron_expression(&self) -> Option<&str> {
        if let Rule::Cron(expression) = &self.rule { Some(expression) } else { None }
    }

    pub(super) fn format_local_time(&self, time: Timestamp) -> String {
        let formatted = self.to_zoned_datetime(time).map(|time| time.strftime("%a %Y-%m-%d %H:%M").to_string());
        format!("{} {}", formatted.unwrap_or_default(), text::escape_markdown(&self.zone))
    }

    fn to_zoned_datetime(&self, time: Timestamp) -> Option<ZonedDateTime> {
        to_zoned_datetime(time, &TimeZone::get(&self.zone).ok()?)
    }
}

fn parse_cron(expression: &str) -> Option<Cron> {
    CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build()
        .parse(expression)
        .ok()
}

fn parse_instant(normalized: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let lower = normalized.to_lowercase();
    let normalized = lower.strip_prefix("in ").or(lower.strip_prefix("at ")).unwrap_or(&lower);
    // A cron expression of only numbers would parse as a duration without units.
    if let Some(delay) = parse_duration(normalized).filter(|_| normalized.ends_with(char::is_alphabetic)) {
        return Some(now + delay);
    }
    if let Ok(exact) = normalized.parse::<jiff::Timestamp>() {
        return Some(Timestamp::from_millis(exact.as_millisecond()));
    }
    if let Ok(date) = normalized.parse::<DateTime>() {
        return date.to_zoned_datetime(zone.clone()).ok().map(|zoned| to_timestamp(&zoned));
    }
    let (today, time) = (to_zoned_datetime(now, zone)?.date(), Time::strptime("%H:%M", normalized).ok()?);
    let time_after_days = |days: i32| {
        Some(to_timestamp(
            &today.checked_add(days.days()).ok()?.to_datetime(time).to_zoned_datetime(zone.clone()).ok()?,
        ))
    };
    time_after_days(0).filter(|at| *at > now).or_else(|| time_after_days(1))
}

fn to_zoned_datetime(time: Timestamp, zone: &TimeZone) -> Option<ZonedDateTime> {
    Some(jiff::Timestamp::from_millisecond(time.millis()).ok()?.to_zoned_datetime(zone.clone()))
}

fn to_timestamp(time: &ZonedDateTime) -> Timestamp {
    Timestamp::from_millis(time.timestamp().as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_utc(utc: &str) -> Timestamp {
        Timestamp::from_millis(format!("{utc}Z").parse::<jiff::Timestamp>().unwrap().as_millisecond())
    }

    fn parse_first_occurrence(input: &str) -> Result<Timestamp, String> {
        let now = parse_utc("2027-01-04T12:00:30");
        let timing = Timing::parse(input, Some("europe/berlin"), now).map_err(|error| error.cause)?;
        Ok(timing.first_occurrence(now).unwrap())
    }

    #[test]
    fn all_time_formats_are_parsed() {
        for (input, utc) in [
            ("90m", "2027-01-04T13:30:30"),
            ("In 1H 30m", "2027-01-04T13:30:30"),
            ("17:30", "2027-01-04T16:30"),
            ("at 9:00", "2027-01-05T08:00"),
            ("2027-07-01 09:00", "2027-07-01T07:00"),
            ("2027-07-01T09:00Z", "2027-07-01T09:00"),
            ("0  9 * * SAT", "2027-01-09T08:00"),
            ("@daily", "2027-01-04T23:00"),
        ] {
            assert_eq!(parse_first_occurrence(input), Ok(parse_utc(utc)), "{input}");
        }
    }

    #[test]
    fn an_invalid_or_past_time_is_rejected() {
        for input in ["0", "soon", "0 0 30 2 *", "* * * * * *", "25:00"] {
            assert!(parse_first_occurrence(input).unwrap_err().contains("Invalid schedule"), "{input}");
        }
        assert!(parse_first_occurrence("2026-01-01 09:00").unwrap_err().contains("in the past"));
        assert!(Timing::parse("9:00", Some("Berlin"), Timestamp::default()).unwrap_err().cause.contains("time zone"));
    }

    #[test]
    fn a_daily_time_occurs_once_on_dst_transition_days() {
        let list_occurrences = |from| {
            let timing = Timing::parse("30 2 * * *", Some("Europe/Berlin"), parse_utc(from)).unwrap();
            let first = timing.first_occurrence(parse_utc(from)).unwrap();
            [first, timing.next_occurrence_after(first).unwrap()]
        };
        assert_eq!(
            list_occurrences("2027-03-27T12:00"),
            [parse_utc("2027-03-28T01:00"), parse_utc("2027-03-29T00:30")]
        );
        assert_eq!(
            list_occurrences("2027-10-30T12:00"),
            [parse_utc("2027-10-31T00:30"), parse_utc("2027-11-01T01:30")]
        );
    }
}
