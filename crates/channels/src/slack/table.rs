//! Table blocks. Their cells are rich text, in which Slack parses no mention.

use serde_json::{Value, json};

use crate::common::table::{MAX_COLUMNS, Span, Table};

const MAX_ROWS: usize = 100;

/// Returns `None` if `table` exceeds the limits of a block.
pub(super) fn build_table_block(table: &Table) -> Option<Value> {
    if table.rows.len() > MAX_ROWS || table.alignments.len() > MAX_COLUMNS {
        return None;
    }
    let build_row = |(index, row): (usize, &Vec<Vec<Span>>)| -> Value {
        row.iter().map(|cell| build_cell(cell, index == 0)).collect()
    };
    let rows: Value = table.rows.iter().enumerate().map(build_row).collect();
    let columns: Value = table.alignments.iter().map(|align| json!({ "align": align, "is_wrapped": true })).collect();
    Some(json!({ "type": "table", "rows": rows, "column_settings": columns }))
}

fn build_cell(spans: &[Span], is_header: bool) -> Value {
    // Slack rejects an empty cell.
    if spans.is_empty() {
        return json!({ "type": "raw_text", "text": " " });
    }
    let build_element = |span: &Span| {
        let style = json!({
            "bold": span.is_bold || is_header,
            "italic": span.is_italic,
            "strike": span.is_strikethrough,
            "code": span.is_code,
        });
        match span.is_url {
            true => json!({ "type": "link", "url": span.text, "style": style }),
            false => json!({ "type": "text", "text": span.text, "style": style }),
        }
    };
    let elements: Value = spans.iter().map(build_element).collect();
    json!({ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": elements }] })
}
