//! Text with entities: validation of a bot's text, client-side parsing of a user's text, and entity detection in both.

use std::ops::Range;

use serde_json::{Value, json};

const MAX_ENTITIES: usize = 100;
const STYLES: &[&str] = &["bold", "italic", "underline", "strikethrough", "spoiler"];
const EXCLUSIVE: &[&str] = &["code", "pre", "text_link", "text_mention"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Text {
    pub plain: String,
    pub entities: Vec<Value>,
}

pub(super) fn utf16_length(text: &str) -> usize {
    text.encode_utf16().count()
}

fn entity_type(entity: &Value) -> &str {
    entity["type"].as_str().unwrap_or_default()
}

fn entity_range(entity: &Value) -> Range<usize> {
    let [offset, length] = ["offset", "length"].map(|field| entity[field].as_u64().unwrap_or_default() as usize);
    offset..offset + length
}

fn ranges_overlap(first: &Range<usize>, other: &Range<usize>) -> bool {
    first.start < other.end && other.start < first.end
}

impl Text {
    /// Checks a bot's text against the documented rules.
    pub(super) fn from_bot(plain: &str, entities: &Value) -> Result<Self, String> {
        let entities = match entities {
            Value::Null => Vec::new(),
            Value::Array(entities) if entities.len() <= MAX_ENTITIES => entities.clone(),
            _ => return Err("ENTITIES_TOO_LONG".into()),
        };
        let utf16: Vec<_> = plain.encode_utf16().collect();
        for (index, entity) in entities.iter().enumerate() {
            let covered = utf16
                .get(entity_range(entity))
                .filter(|covered| String::from_utf16(covered).is_ok_and(|text| !text.is_empty()));
            let known = match entity_type(entity) {
                "text_link" => entity["url"].is_string(),
                "text_mention" => entity["user"]["id"].is_i64(),
                other => STYLES.contains(&other) || ["code", "pre", "blockquote"].contains(&other),
            };
            if covered.is_none() || !known || entities[..index].iter().any(|earlier| entities_conflict(earlier, entity))
            {
                return Err(format!("can't parse entities: {entity}"));
            }
        }
        Ok(Self { plain: plain.to_owned(), entities }.with_detected_entities())
    }

    /// A client turns fences and backticks into entities before it sends.
    pub(super) fn from_user_input(typed: &str) -> Self {
        let (mut text, mut rest) = (Self::default(), typed.trim());
        while let Some(start) = rest.find('`') {
            let delimiter = if rest[start..].starts_with("```") { "```" } else { "`" };
            let Some((inside, after)) = rest[start + delimiter.len()..].split_once(delimiter) else { break };
            text.plain += &rest[..start];
            let (mut entity, inside) = match inside.split_once('\n').filter(|_| delimiter == "```") {
                Some((language, code)) => (json!({ "type": "pre", "language": language }), code.trim_end_matches('\n')),
                None => (json!({ "type": "code" }), inside),
            };
            (entity["offset"], entity["length"]) = (utf16_length(&text.plain).into(), utf16_length(inside).into());
            text.entities.push(entity);
            text.plain += inside;
            rest = after;
        }
        text.plain += rest;
        text.with_detected_entities()
    }

    /// Adds entities for the mentions and commands outside code and links.
    fn with_detected_entities(mut self) -> Self {
        let is_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
        let is_word = |character: char| character.is_alphanumeric() || character == '_';
        for (index, prefix) in self.plain.match_indices(['@', '/']) {
            let (before, rest) = (&self.plain[..index], &self.plain[index + 1..]);
            let after = rest.trim_start_matches(|character| is_name(character) || (prefix == "/" && character == '@'));
            let is_boundary_violation = |character| is_word(character) || (prefix == "/" && "/<>".contains(character));
            let (kind, lengths) = if prefix == "@" { ("mention", 4..=32) } else { ("bot_command", 1..=64) };
            let length = rest.len() - after.len();
            let entity = json!({ "type": kind, "offset": utf16_length(before), "length": length + 1 });
            let covered = |other: &Value| {
                EXCLUSIVE.contains(&self::entity_type(other))
                    && ranges_overlap(&entity_range(other), &entity_range(&entity))
            };
            if lengths.contains(&length)
                && !before.ends_with(is_boundary_violation)
                && !after.starts_with(is_boundary_violation)
                && !self.entities.iter().any(covered)
            {
                self.entities.push(entity);
            }
        }
        self.entities.sort_by_key(|entity| entity_range(entity).start);
        self
    }

    /// Returns the text covered by each entity of `requested_type`.
    pub(super) fn entity_texts(&self, requested_type: &str) -> Vec<String> {
        let utf16: Vec<_> = self.plain.encode_utf16().collect();
        let matching = self.entities.iter().filter(|entity| entity_type(entity) == requested_type);
        matching.map(|entity| String::from_utf16_lossy(&utf16[entity_range(entity)])).collect()
    }

    /// The users mentioned by id, in a `text_mention` entity or in a link.
    pub(super) fn mentioned_ids(&self) -> impl Iterator<Item = i64> {
        let linked = |entity: &Value| entity["url"].as_str()?.strip_prefix("tg://user?id=")?.parse().ok();
        self.entities.iter().filter_map(move |entity| entity["user"]["id"].as_i64().or_else(|| linked(entity)))
    }
}

fn entities_conflict(first: &Value, other: &Value) -> bool {
    let (a, b) = (entity_range(first), entity_range(other));
    let nested = (a.start <= b.start && b.end <= a.end) || (b.start <= a.start && a.end <= b.end);
    let may_share = |first, other| match entity_type(first) {
        "code" | "pre" => entity_type(other) == "blockquote",
        "blockquote" => entity_type(other) != "blockquote",
        first_type => STYLES.contains(&first_type) || !EXCLUSIVE.contains(&entity_type(other)),
    };
    // The server splits styles that cross each other.
    let both_styles = STYLES.contains(&entity_type(first)) && STYLES.contains(&entity_type(other));
    ranges_overlap(&a, &b) && !both_styles && !(nested && may_share(first, other) && may_share(other, first))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_bot_text(plain: &str, entities: &[(&str, usize, usize)]) -> Result<Text, String> {
        let entity = |&(kind, offset, length)| json!({ "type": kind, "offset": offset, "length": length });
        Text::from_bot(plain, &entities.iter().map(entity).collect())
    }

    #[test]
    fn entities_that_overrun_split_a_character_or_nest_wrongly_are_rejected() {
        for entities in [&[("bold", 2, 3)][..], &[("bold", 1, 2)], &[("bold", 0, 4), ("code", 2, 1)], &[("loud", 2, 1)]]
        {
            assert!(parse_bot_text("🦀ab", entities).is_err(), "{entities:?}");
        }
        assert!(parse_bot_text("🦀ab", &[("blockquote", 0, 4), ("code", 2, 1)]).is_ok());
    }

    #[test]
    fn username_is_a_mention_only_outside_code() {
        let text = parse_bot_text("@first @second a@third /go", &[("bold", 0, 6), ("code", 7, 7)]).unwrap();
        assert_eq!([text.entity_texts("mention"), text.entity_texts("bot_command")], [["@first"], ["/go"]]);
    }
}
