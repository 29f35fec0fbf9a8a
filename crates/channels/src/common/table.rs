//! Parses the pipe tables in outgoing Markdown, for a platform that has table blocks.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{Alignment, Event, Options, Parser, Tag, TagEnd};
use threadbound_core::text::{Format, split};

/// The limit of both Slack and Telegram.
pub(crate) const MAX_COLUMNS: usize = 20;

pub(crate) struct Table {
    /// Its position in the text.
    pub range: Range<usize>,
    /// For each column: `left`, `center` or `right`.
    pub alignments: Vec<&'static str>,
    /// The header comes first. Each row has a cell for each column.
    pub rows: Vec<Vec<Vec<Span>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub text: String,
    pub is_bold: bool,
    pub is_italic: bool,
    pub is_strikethrough: bool,
    pub is_code: bool,
    /// `text` is an HTTP or HTTPS URL.
    pub is_url: bool,
}

/// Returns the tables that are not inside a list or a quote.
pub(crate) fn find_tables(text: &str) -> Vec<Table> {
    let (mut tables, mut depth) = (Vec::new(), 0);
    let mut events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).into_offset_iter();
    while let Some((event, range)) = events.next() {
        match event {
            Event::Start(Tag::Table(alignments)) if depth == 0 => {
                let inside = events.by_ref().take_while(|(event, _)| *event != Event::End(TagEnd::Table));
                let alignments = alignments.into_iter().map(get_alignment_name).collect();
                tables.push(Table { range, alignments, rows: parse_rows(text, inside) });
            }
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    tables
}

/// Returns `text` with its tables as code blocks, or unchanged if the result would exceed `max_len`.
pub(crate) fn convert_tables_to_code(text: &str, max_len: usize) -> Cow<'_, str> {
    if find_tables(text).is_empty() {
        return text.into();
    }
    <[String; 1]>::try_from(split(text, Format::with_max_len(max_len))).map_or(text.into(), |[message]| message.into())
}

pub(crate) fn is_web_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

fn get_alignment_name(alignment: Alignment) -> &'static str {
    match alignment {
        Alignment::None | Alignment::Left => "left",
        Alignment::Center => "center",
        Alignment::Right => "right",
    }
}

/// A link shows its URL after its text, so that the text cannot disguise the target.
fn parse_rows<'a>(source: &str, events: impl Iterator<Item = (Event<'a>, Range<usize>)>) -> Vec<Vec<Vec<Span>>> {
    let (mut rows, mut row, mut cell) = (Vec::new(), Vec::new(), Vec::<Span>::new());
    let (mut style, mut links) = (Span::default(), Vec::new());
    for (event, range) in events {
        let is_start = matches!(event, Event::Start(_));
        let mut push_text = |text: &str, is_code, is_url| {
            cell.extend((!text.is_empty()).then(|| Span { text: text.into(), is_code, is_url, ..style.clone() }));
        };
        match event {
            Event::Text(text) | Event::InlineHtml(text) => push_text(&text, false, false),
            Event::Code(text) => push_text(&text, true, false),
            // `__init__` is likelier to be meant as written.
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if source[range.start..].starts_with("__") => {
                push_text("__", false, false)
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => style.is_bold = is_start,
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => style.is_italic = is_start,
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) => style.is_strikethrough = is_start,
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => links.push(dest_url),
            Event::End(TagEnd::Link | TagEnd::Image) => {
                // An autolink's text is its URL.
                if let Some(url) = links.pop().filter(|_| !source[range.start..].starts_with('<')) {
                    push_text(" (", false, false);
                    push_text(&url, false, is_web_url(&url));
                    push_text(")", false, false);
                }
            }
            Event::End(TagEnd::TableCell) => row.push(std::mem::take(&mut cell)),
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => rows.push(std::mem::take(&mut row)),
            _ => {}
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use threadbound_core::text::NativeFeatures;

    use super::*;

    const FORMAT: Format =
        Format { native: NativeFeatures { tables: true, ..NativeFeatures::NONE }, ..Format::with_max_len(300) };

    fn list_cell_texts(table: &Table) -> Vec<Vec<String>> {
        let join_spans = |cell: &Vec<Span>| cell.iter().map(|span| span.text.as_str()).collect();
        table.rows.iter().map(|row| row.iter().map(join_spans).collect()).collect()
    }

    #[test]
    fn no_text_of_an_irregular_table_is_lost() {
        let text = "- item\nA | B\n:-:|--:\n`a\\|b` | Vec<u8> __init__\n[x](https://a.example) | 1 | 2\nshort |\nAfter";

        let message = split(text, FORMAT).concat();

        let tables = find_tables(&message);
        assert_eq!(tables[0].alignments, ["center", "right"]);
        let expected = [["A", "B"], ["a|b", "Vec<u8> __init__"], ["x (https://a.example)", "1 | 2"], ["short", ""]];
        assert_eq!(list_cell_texts(&tables[0]), expected);
        assert_eq!(message[tables[0].range.end..].trim(), "After");
    }

    #[test]
    fn each_message_of_a_long_table_has_the_header() {
        let rows: String = (0..100).map(|index| format!("|a{index}|b{index}|\n")).collect();

        let messages = split(&format!("Results:\n|A|B|\n|-|-|\n{rows}"), FORMAT);

        let mut first_cells = Vec::new();
        for message in &messages {
            let cells = list_cell_texts(&find_tables(message)[0]);
            assert!(cells[0] == ["A", "B"] && message.len() <= FORMAT.max_len, "{message}");
            first_cells.extend(cells[1..].iter().map(|row| row[0].clone()));
        }
        assert_eq!(first_cells, (0..100).map(|index| format!("a{index}")).collect::<Vec<_>>());
    }

    #[test]
    fn the_fallback_is_a_code_block_if_that_fits() {
        let text = "| A | Bb |\n| --- | --- |\n| 1 | 2 |\n";
        assert_eq!(convert_tables_to_code(text, 4096).trim(), "```\nA | Bb\n--|---\n1 | 2\n```");
        let long_text = text.to_owned() + &"| 1 | 2 |\n".repeat(100);
        assert_eq!(convert_tables_to_code(&long_text, 100), long_text);
        assert!(find_tables(&format!("```\n{text}```")).is_empty());
    }
}
