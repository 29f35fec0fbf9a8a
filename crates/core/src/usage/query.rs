//! Parses the period and the grouping of a usage report.

use jiff::Span;
use jiff::civil::{Date, date};

use super::ledger::{DayRange, to_utc_date};
use crate::error::{Code, UserError};
use crate::text::{format_inline_code, truncate};
use crate::time::Timestamp;

const EARLIEST_DATE: Date = date(1970, 1, 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    User,
    Project,
    Agent,
    Day,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsageQuery {
    pub days: DayRange,
    /// If empty, a report shows users, projects and agents.
    pub groupings: Vec<Grouping>,
}

impl UsageQuery {
    /// `text` has a period and groupings in any order, such as `7d by project`. The default is the current month.
    pub fn parse(text: &str, now: Timestamp) -> Result<Self, UserError> {
        let (today, text) = (to_utc_date(now), text.to_lowercase());
        let (mut days, mut groupings) = (None, Vec::new());
        let words = text.split(|character: char| character.is_whitespace() || "=,".contains(character));
        for word in words.map(|word| word.trim_matches(|character: char| !character.is_alphanumeric())) {
            match word {
                "" | "by" | "per" | "this" | "period" => {}
                "user" | "users" => groupings.push(Grouping::User),
                "project" | "projects" => groupings.push(Grouping::Project),
                "agent" | "agents" => groupings.push(Grouping::Agent),
                "day" | "daily" => groupings.push(Grouping::Day),
                _ => match parse_period(word, today) {
                    Some(period) if days.is_none() => days = Some(period),
                    Some(_) => return Err(create_argument_error("Unexpected second period", word)),
                    None => return Err(create_argument_error("Invalid period or grouping", word)),
                },
            }
        }
        Ok(Self { days: days.unwrap_or_else(|| DayRange::new(today.first_of_month(), today)), groupings })
    }
}

fn parse_period(word: &str, today: Date) -> Option<DayRange> {
    let get_last_days = |day_count: u32| {
        let first = Span::new().try_days(day_count.checked_sub(1)?).and_then(|span| today.checked_sub(span));
        Some((first.unwrap_or(EARLIEST_DATE).max(EARLIEST_DATE), today))
    };
    let (first, last) = match word {
        "today" => (today, today),
        "yesterday" => today.yesterday().ok().map(|day| (day, day))?,
        "week" => get_last_days(7)?,
        "month" => (today.first_of_month(), today),
        "all" => (EARLIEST_DATE, today),
        _ => match (word.strip_suffix('d'), word.parse::<Date>()) {
            (Some(day_count), _) => get_last_days(day_count.parse().ok()?)?,
            (None, Ok(day)) => (day, day),
            (None, Err(_)) => format!("{word}-01").parse::<Date>().ok().map(|day| (day, day.last_of_month()))?,
        },
    };
    Some(DayRange::new(first, last))
}

fn create_argument_error(problem: &str, word: &str) -> UserError {
    let fix = "Give one period: `today`, `yesterday`, `week`, `month`, `all`, or a value such as `30d`, `2026-03` or \
        `2026-03-31`. Group by `user`, `project`, `agent` or `day`.";
    UserError::new(Code::InvalidCommand, format!("{problem} {}.", format_inline_code(&truncate(word, 40))), fix)
}
