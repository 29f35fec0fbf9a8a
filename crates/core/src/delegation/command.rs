//! `/acp review` and `/acp race`, from their arguments.

use serde::{Deserialize, Serialize};

use crate::error::{Code, UserError};

pub const MAX_CONTENDERS: usize = 4;
/// Users also write these between two agents.
const CONJUNCTIONS: [&str; 5] = ["and", "vs", "vs.", "versus", "&"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelegationCommand {
    /// Without an agent, the gateway chooses one.
    StartReview {
        agent: Option<String>,
        instructions: Option<String>,
    },
    ApplyReview,
    StopReview,
    StartRace {
        agents: Vec<String>,
        prompt: String,
    },
    ShowRace,
    /// An agent's name, or its 1-based row in the table.
    KeepContender(String),
    StopRace,
    DiscardRace,
}

impl DelegationCommand {
    /// `first_word` is an action or an agent.
    pub fn parse_review(first_word: Option<String>, rest: Option<String>) -> Self {
        match (first_word.as_deref().map(str::to_lowercase).as_deref(), &rest) {
            (Some("apply"), _) => Self::ApplyReview,
            (Some("stop" | "cancel"), None) => Self::StopReview,
            _ => Self::StartReview { agent: first_word, instructions: rest },
        }
    }

    /// `first_word` is an action, or starts the list of agents.
    pub fn parse_race(first_word: Option<String>, rest: Option<String>) -> Self {
        let (first_word, rest) = (first_word.unwrap_or_default(), rest.unwrap_or_default());
        match first_word.to_lowercase().as_str() {
            "" | "status" | "show" if rest.is_empty() => Self::ShowRace,
            "keep" => Self::KeepContender(rest),
            "stop" | "cancel" => Self::StopRace,
            "discard" => Self::DiscardRace,
            _ => parse_race_start(first_word, &rest),
        }
    }
}

/// Accepts `a,b`, `a, b`, `a , b` and `a vs b`.
fn parse_race_start(mut list: String, mut rest: &str) -> DelegationCommand {
    loop {
        let (word, remainder) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let is_conjunction = CONJUNCTIONS.iter().any(|conjunction| conjunction.eq_ignore_ascii_case(word));
        // After a complete list, "and" starts the prompt.
        if is_conjunction && (!list.contains(',') || list.ends_with(',')) {
            list.push(',');
        } else if !word.is_empty() && word != "--" && (list.ends_with(',') || word.starts_with(',')) {
            list += word;
        } else {
            break;
        }
        rest = remainder.trim_start();
    }
    let agents = list.split(',').map(|name| name.trim().trim_end_matches(':')).filter(|name| !name.is_empty());
    let prompt = rest.strip_prefix("-- ").unwrap_or(rest).into();
    DelegationCommand::StartRace { agents: agents.map(str::to_owned).collect(), prompt }
}

pub fn check_contender_count(count: usize) -> Result<(), UserError> {
    if (2..=MAX_CONTENDERS).contains(&count) {
        return Ok(());
    }
    let cause = format!("A race needs 2 to {MAX_CONTENDERS} agents, and this one names {count}.");
    Err(UserError::new(Code::InvalidCommand, cause, "Separate them with commas: `/acp race claude,codex PROMPT`."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_race(arguments: &str) -> DelegationCommand {
        let (first_word, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
        DelegationCommand::parse_race(Some(first_word.into()), Some(rest.into()))
    }

    #[test]
    fn agents_may_be_separated_in_several_ways() {
        let expected = DelegationCommand::StartRace { agents: vec!["a".into(), "b".into()], prompt: "fix a, b".into() };
        for list in ["a,b", "a, b", "a , b", "a ,b", "a vs b", "a AND b", "a, and b", "a,b:", "a, b --", "a,b, --"] {
            assert_eq!(parse_race(&format!("{list} fix a, b")), expected, "{list}");
        }
    }

    #[test]
    fn action_words_are_not_agents() {
        assert_eq!(parse_race("Keep codex"), DelegationCommand::KeepContender("codex".into()));
        assert_eq!(parse_race(""), DelegationCommand::ShowRace);
        assert_eq!(DelegationCommand::parse_review(Some("APPLY".into()), None), DelegationCommand::ApplyReview);
    }
}
