//! Restores the markup that a user's client converted to entities, so that the agent receives what the user typed.

use crate::telegram::wire::Entity;

/// An entity for which `omit` holds is left out, with the text that it covers.
pub(in crate::telegram) fn entities_to_markdown(
    text: &str,
    entities: &[Entity],
    omit: impl Fn(&Entity, &str) -> bool,
) -> String {
    let units: Vec<u16> = text.encode_utf16().collect();
    let mut entities: Vec<_> = entities.iter().collect();
    entities.sort_by_key(|entity| (entity.offset, usize::MAX - entity.length));
    MarkdownWriter { units: &units, entities: entities.into_iter().peekable(), omit: &omit }.render_range(
        0,
        units.len(),
        0,
    )
}

/// Clients nest a few styles at most.
const MAX_DEPTH: usize = 8;

struct MarkdownWriter<'a> {
    units: &'a [u16],
    entities: std::iter::Peekable<std::vec::IntoIter<&'a Entity>>,
    omit: &'a dyn Fn(&Entity, &str) -> bool,
}

impl MarkdownWriter<'_> {
    fn render_range(&mut self, mut offset: usize, end: usize, depth: usize) -> String {
        let mut out = String::new();
        while let Some(entity) = self.entities.next_if(|entity| entity.offset < end && depth < MAX_DEPTH) {
            let start = entity.offset.max(offset);
            let stop = entity.offset.saturating_add(entity.length).clamp(start, end);
            out += &String::from_utf16_lossy(&self.units[offset..start]);
            let inside = self.render_range(start, stop, depth + 1);
            offset = stop;
            if (self.omit)(entity, &inside) {
                // One of the two spaces around it goes too.
                offset += usize::from(offset < end && self.units[offset] == u16::from(b' ') && out.ends_with(' '));
            } else if entity.kind == "pre" {
                out += if out.is_empty() || out.ends_with('\n') { "" } else { "\n" };
                out += &wrap_in_markup(entity, &inside);
                out += if offset == end || self.units[offset] == u16::from(b'\n') { "" } else { "\n" };
            } else {
                out += &wrap_in_markup(entity, &inside);
            }
        }
        out + &String::from_utf16_lossy(&self.units[offset..end])
    }
}

fn wrap_in_markup(entity: &Entity, inside: &str) -> String {
    let backticks =
        |min_len: usize| "`".repeat(inside.split(|c| c != '`').map(|run| run.len() + 1).fold(min_len, usize::max));
    match (entity.kind.as_str(), &entity.url) {
        _ if inside.trim().is_empty() => inside.to_owned(),
        ("pre", _) => {
            let language = entity.language.as_deref().unwrap_or_default();
            format!("{0}{language}\n{1}\n{0}", backticks(3), inside.strip_suffix('\n').unwrap_or(inside))
        }
        ("code", _) if inside.contains('`') => format!("{0} {inside} {0}", backticks(1)),
        ("code", _) => format!("`{inside}`"),
        ("bold", _) => format!("**{inside}**"),
        // This is how Telegram's clients spell it, so `__init__` comes back whole.
        ("italic", _) => format!("__{inside}__"),
        ("strikethrough", _) => format!("~~{inside}~~"),
        ("spoiler", _) => format!("||{inside}||"),
        ("blockquote" | "expandable_blockquote", _) => {
            inside.split_inclusive('\n').flat_map(|line| ["> ", line]).collect()
        }
        ("text_link", Some(url)) => format!("[{inside}]({url})"),
        _ => inside.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_entity(kind: &str, offset: usize, length: usize) -> Entity {
        Entity { kind: kind.into(), offset, length, ..Entity::default() }
    }

    fn convert(text: &str, entities: &[Entity]) -> String {
        entities_to_markdown(text, entities, |_, inside| inside == "@bot")
    }

    #[test]
    fn code_fence_is_longer_than_any_backtick_run_inside() {
        let rust = Entity { language: Some("rust".into()), ..make_entity("pre", 3, 5) };
        assert_eq!(
            convert("🦀 a```b then x", &[rust, make_entity("code", 14, 1)]),
            "🦀 \n````rust\na```b\n````\n then `x`"
        );
    }

    #[test]
    fn styles_nest_and_a_link_keeps_its_address() {
        let link = Entity { url: Some("https://a.org".into()), ..make_entity("text_link", 0, 3) };
        assert_eq!(
            convert("see init.py", &[make_entity("bold", 0, 2), link, make_entity("italic", 4, 4)]),
            "[**se**e](https://a.org) __init__.py"
        );
    }

    #[test]
    fn omitted_entity_leaves_no_double_space() {
        assert_eq!(convert("ask @bot this", &[make_entity("mention", 4, 4)]), "ask this");
    }

    #[test]
    fn entities_that_overlap_or_overrun_lose_no_text() {
        assert_eq!(
            convert("abcd", &[make_entity("bold", 0, 2), make_entity("url", 1, usize::MAX), make_entity("code", 9, 1)]),
            "**ab**cd"
        );
    }
}
