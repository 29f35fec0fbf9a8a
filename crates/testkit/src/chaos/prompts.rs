//! Generates the scripts that the workload sends to its agents. Each prompt and answer carries a tag with its thread
//! and sequence number.

use std::fmt;

use fastrand::Rng;

const PROSE: [&str; 5] = [
    "Größe, naïve café, déjà vu, and a **bold** claim.",
    "日本語の文章も、途中で切れてはいけません。",
    "Семья 👨‍👩‍👧‍👦 и флаг 🇧🇷 остаются целыми, как и 🦀.",
    "A line with `inline code`, two  spaces and e\u{301}.",
    "مرحبا بالعالم, γειά σου κόσμε, 𝔘𝔫𝔦𝔠𝔬𝔡𝔢.",
];
/// Follows the tag that ends an answer.
pub(super) const END_MARKER: &str = "∎";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tag {
    pub(super) thread: usize,
    pub(super) number: usize,
}

impl Tag {
    pub(super) fn find_all(text: &str) -> impl Iterator<Item = Self> {
        text.split('⟦').skip(1).filter_map(|rest| {
            let (thread, number) = rest.split_once('⟧')?.0.split_once('.')?;
            Some(Self { thread: thread.parse().ok()?, number: number.parse().ok()? })
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "⟦{}.{}⟧", self.thread, self.number)
    }
}

/// Every segment ends with a newline, so the gateway never inserts whitespace between two of them.
pub(super) fn generate_prompt(tag: Tag, rng: &mut Rng) -> String {
    let segments: String =
        (0..rng.usize(1..=3)).map(|_| format!(r"say {tag}\n; {}; ", generate_segment(rng))).collect();
    let orphan_step = if tag.number == 1 && tag.thread.is_multiple_of(4) { "grandchildren; " } else { "" };
    format!("{tag} do: {orphan_step}{segments}say {tag}{END_MARKER}")
}

fn generate_segment(rng: &mut Rng) -> String {
    let pick_prose = |rng: &mut Rng| PROSE[rng.usize(..PROSE.len())];
    match rng.u8(..12) {
        0..4 => format!(r"stream {} {}; say \n", rng.usize(20..80), rng.usize(10..40)),
        4 => format!(r"stream {}; say \n\n", rng.usize(300..700)),
        5 | 6 => format!("code {}; pause {}", rng.usize(5..90), rng.usize(..500)),
        7 | 8 => format!(r"tiny {}\n; pause {}; say {}\n\n", pick_prose(rng), rng.usize(..800), pick_prose(rng)),
        9 | 10 => format!("think Hm.; plan Read, Write; tool Read a file; pause {}; tool-done", rng.usize(..1200)),
        _ => r"ask make test; say \n".to_owned(),
    }
}
