//! The violation counts of a chaos run, all of which must be 0.

use std::collections::BTreeMap;
use std::fmt;

const MAX_EXAMPLES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Violation {
    CharacterLost,
    CharacterRepeated,
    ThreadDiffers,
    PromptLost,
    PromptRunTwice,
    PromptOutOfOrder,
    TurnFailed,
    Misrouted,
    WrongNoticeCount,
    StaleMessage,
    ProcessLeaked,
    UnnecessaryIdentify,
    GatewayFailed,
    Invariant,
    Stalled,
    InsufficientLoad,
}

const DESCRIPTIONS: [(Violation, &str); 16] = [
    (Violation::CharacterLost, "characters lost"),
    (Violation::CharacterRepeated, "characters repeated"),
    (Violation::ThreadDiffers, "threads that differ in any way from what their agent wrote"),
    (Violation::PromptLost, "prompts lost or altered"),
    (Violation::PromptRunTwice, "prompts run twice"),
    (Violation::PromptOutOfOrder, "prompts run out of order"),
    (Violation::TurnFailed, "turns that failed"),
    (Violation::Misrouted, "messages or prompts in the wrong place"),
    (Violation::WrongNoticeCount, "notices missing or repeated"),
    (Violation::StaleMessage, "buttons or status messages left over"),
    (Violation::ProcessLeaked, "processes left"),
    (Violation::UnnecessaryIdentify, "Identify calls where a resume would have done"),
    (Violation::GatewayFailed, "gateways that hung or ended by themselves"),
    (Violation::Invariant, "store invariants broken"),
    (Violation::Stalled, "threads that went a minute without finishing an answer"),
    (Violation::InsufficientLoad, "signs that too little work was done to prove anything"),
];

#[derive(Default)]
pub(super) struct CheckReport {
    violations: BTreeMap<Violation, (usize, Vec<String>)>,
}

impl CheckReport {
    pub(super) fn add(&mut self, violation: Violation, count: usize, example: impl fmt::Display) {
        if count > 0 {
            let (total, examples) = self.violations.entry(violation).or_default();
            *total += count;
            examples.extend((examples.len() < MAX_EXAMPLES).then(|| example.to_string()));
        }
    }

    pub(super) fn is_clean(&self) -> bool {
        self.violations.is_empty()
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (violation, description) in DESCRIPTIONS {
            let (count, examples) = self.violations.get(&violation).cloned().unwrap_or_default();
            writeln!(formatter, "{count:>7} {description}")?;
            examples.iter().try_for_each(|example| writeln!(formatter, "          {example}"))?;
        }
        write!(
            formatter,
            "chaos: {} passed, {} failed",
            DESCRIPTIONS.len() - self.violations.len(),
            self.violations.len()
        )
    }
}
