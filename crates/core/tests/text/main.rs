//! Tests of the command grammar, the splitter, quoting and redaction, through their public functions.

mod commands;
mod formats;
mod quoting;
mod redacting;
mod routing;
mod splitting;
mod splitting_properties;
mod tables;

use proptest::test_runner::{Config, RngSeed};

fn build_seeded_config() -> Config {
    Config { cases: 256, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Splits `text` into chunks whose lengths in characters cycle through `sizes`.
fn split_into_chunks<'a>(mut text: &'a str, sizes: &[usize]) -> Vec<&'a str> {
    let pieces = sizes.iter().cycle().map_while(|&size| {
        let (piece, rest) = text.split_at(text.char_indices().nth(size).map_or(text.len(), |(offset, _)| offset));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    });
    pieces.collect()
}
