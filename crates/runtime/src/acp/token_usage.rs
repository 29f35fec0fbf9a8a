//! Reads a turn's token total from the result of `session/prompt`.

use serde_json::Value;

/// Claude Code, Codex, Gemini CLI and OpenCode each report the tokens of one turn, not a running total. Claude Code's
/// `usage` omits subagents and compaction, which the `model_usage` extension includes.
pub(crate) fn parse_turn_tokens(result: &Value) -> Option<u64> {
    let quota = &result["_meta"]["quota"];
    let models = quota["model_usage"].as_array().into_iter().flatten();
    let model_total = models.filter_map(|model| parse_total(&model["token_count"])).reduce(u64::saturating_add);
    parse_total(&result["usage"]).max(parse_total(&quota["token_count"])).max(model_total)
}

fn parse_total(counts: &Value) -> Option<u64> {
    let parts =
        ["inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens", "input_tokens", "output_tokens"];
    let sum_parts = || parts.into_iter().filter_map(|name| counts[name].as_u64()).reduce(u64::saturating_add);
    counts["totalTokens"].as_u64().or_else(sum_parts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_most_complete_total_is_used() {
        let model = json!({ "token_count": { "totalTokens": 20 } });
        for (result, expected) in [
            (json!({ "usage": { "inputTokens": 1, "outputTokens": 2, "totalTokens": 7 } }), Some(7)),
            (
                json!({ "usage": { "totalTokens": 7 }, "_meta": { "quota": { "model_usage": [model, model] } } }),
                Some(40),
            ),
            (json!({ "_meta": { "quota": { "token_count": { "input_tokens": 3, "output_tokens": 4 } } } }), Some(7)),
            (json!({ "usage": { "totalTokens": -1 }, "_meta": [] }), None),
            (json!({ "stopReason": "end_turn", "usage": null }), None),
        ] {
            assert_eq!(parse_turn_tokens(&result), expected, "{result}");
        }
    }
}
