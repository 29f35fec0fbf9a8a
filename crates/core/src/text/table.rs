//! Pipe tables. Where a platform renders them, each message gets the header. Elsewhere they become aligned columns in a
//! code block.

use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthStr;

use super::measure::length;
use super::quote::break_backtick_runs;

/// Wider lines wrap on any screen, where padding hurts readability.
const MAX_PADDED_WIDTH: usize = 100;
const FENCE: &str = "```\n";
const SEPARATOR: &str = " | ";

/// The rows that are not yet in a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Table {
    style: Style,
    rows: Vec<Row>,
    widths: Vec<usize>,
    /// The total width of all columns, each with a separator after it.
    width: usize,
    /// The total length of all rows, unpadded, and without a `pipe_header`.
    units: usize,
    /// How many more units than columns the cells take.
    excess: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Style {
    right_aligned: Vec<bool>,
    /// The header starts with a pipe, so rows must too.
    bordered: bool,
    max_width: usize,
    /// The header and its rule as Markdown, if the table stays a pipe table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pipe_header: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Row {
    Cells(Vec<String>),
    Rule,
}

impl Table {
    /// The table that starts with these two lines, if they start one.
    pub(super) fn start(header: &str, rule: &str, max_len: usize, is_native: bool) -> Option<Self> {
        let (titles, dashes) = (parse_cells(header), parse_cells(rule));
        let is_dashes = |cell: &String| cell.contains('-') && cell.trim_matches(':').chars().all(|c| c == '-');
        if !header.contains('|') || titles.len() != dashes.len() || !dashes.iter().all(is_dashes) {
            return None;
        }
        let pipe_header = is_native.then(|| {
            let rule: Vec<String> = dashes.iter().map(|cell| shorten_rule_cell(cell)).collect();
            format_pipe_row(&titles, titles.len()) + &format_pipe_row(&rule, rule.len())
        });
        let mut table = Self::empty(Style {
            // A longer header would leave little room for rows.
            pipe_header: pipe_header.filter(|header| length(header) <= max_len / 4),
            right_aligned: dashes.iter().map(|cell| cell.ends_with(':') && !cell.starts_with(':')).collect(),
            bordered: header.trim_start().starts_with('|'),
            max_width: MAX_PADDED_WIDTH.min(max_len / 3),
        });
        table.push(Row::Cells(titles));
        table.push(Row::Rule);
        Some(table)
    }

    /// A cheap prefilter that rejects most lines.
    pub(super) fn may_be_rule(line: &str) -> bool {
        line.chars().all(|c| matches!(c, '|' | '-' | ':') || c.is_whitespace()) && line.contains('|')
    }

    fn empty(style: Style) -> Self {
        Self { style, rows: Vec::new(), widths: Vec::new(), width: 0, units: 0, excess: 0 }
    }

    pub(super) fn parse_row(&self, line: &str) -> Option<Row> {
        let is_row = if self.style.bordered { line.trim_start().starts_with('|') } else { line.contains('|') };
        is_row.then(|| Row::Cells(parse_cells(line)))
    }

    pub(super) fn push(&mut self, row: Row) {
        if let Row::Cells(cells) = &row {
            for (column, cell) in cells.iter().enumerate() {
                if column == self.widths.len() {
                    self.widths.push(0);
                    self.width += SEPARATOR.len();
                }
                let growth = cell.width().saturating_sub(self.widths[column]);
                self.widths[column] += growth;
                self.width += growth;
                self.excess += length(cell).saturating_sub(cell.width());
            }
        }
        self.units = match (&self.style.pipe_header, &row) {
            (None, _) => self.units + length(&self.format_line(&row, &[])) + 1,
            (Some(_), Row::Cells(cells)) => {
                self.units + length(&format_pipe_row(cells, self.style.right_aligned.len()))
            }
            (Some(_), Row::Rule) => 0,
        };
        self.rows.push(row);
    }

    pub(super) fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// An upper bound on the length of the block, padded unless it is too wide for that.
    pub(super) fn size(&self) -> usize {
        match &self.style.pipe_header {
            _ if self.rows.is_empty() => 0,
            Some(header) => length(header) + self.units + "\n\n".len(),
            None => self.padded_size().unwrap_or(self.units + 2 * FENCE.len()),
        }
    }

    fn padded_size(&self) -> Option<usize> {
        let width = self.width.saturating_sub(SEPARATOR.len());
        (width <= self.style.max_width).then(|| self.rows.len() * (width + 1) + self.excess + 2 * FENCE.len())
    }

    /// Removes the first `count` rows as a block. A code block is padded if that fits in `available_units`.
    pub(super) fn take_block(&mut self, count: usize, available_units: usize) -> String {
        let rows = std::mem::take(&mut self.rows);
        *self = Self::empty(self.style.clone());
        let mut taken = self.clone();
        for (index, row) in rows.into_iter().enumerate() {
            if index < count { taken.push(row) } else { self.push(row) }
        }
        if taken.rows.is_empty() {
            return String::new();
        }
        if let Some(header) = &self.style.pipe_header {
            // Without blank lines, Markdown would join the table to the text around it.
            return format!("\n{header}{}\n", taken.format_pipe_body());
        }
        let widths =
            if taken.padded_size().is_some_and(|size| size <= available_units) { &taken.widths[..] } else { &[] };
        let lines: String = taken.rows.iter().map(|row| taken.format_line(row, widths) + "\n").collect();
        format!("{FENCE}{lines}{FENCE}")
    }

    /// The rows below the rule.
    fn format_pipe_body(&self) -> String {
        let body = self.rows.rsplit(|row| *row == Row::Rule).next().unwrap_or_default();
        let rows = body.iter().filter_map(|row| if let Row::Cells(cells) = row { Some(cells) } else { None });
        rows.map(|cells| format_pipe_row(cells, self.style.right_aligned.len())).collect()
    }

    /// The rows as a pipe table.
    pub(super) fn format_source(&self) -> String {
        let format_row = |row: &Row| {
            let cells = match row {
                Row::Cells(cells) => cells.iter().map(|cell| cell.replace('|', "\\|")).collect(),
                Row::Rule => vec!["---".to_owned(); self.style.right_aligned.len()],
            };
            if self.style.bordered { format!("| {} |\n", cells.join(SEPARATOR)) } else { cells.join(SEPARATOR) + "\n" }
        };
        self.rows.iter().map(format_row).collect()
    }

    /// Unpadded if there are no `widths`.
    fn format_line(&self, row: &Row, widths: &[usize]) -> String {
        let width = |column: usize| widths.get(column).copied();
        let Row::Cells(cells) = row else {
            let columns = 0..self.style.right_aligned.len();
            return columns.map(|column| "-".repeat(width(column).unwrap_or(1))).collect::<Vec<_>>().join("-|-");
        };
        let padded = cells.iter().enumerate().map(|(column, cell)| {
            let padding = " ".repeat(width(column).unwrap_or(0).saturating_sub(cell.width()));
            if self.style.right_aligned.get(column) == Some(&true) { padding + cell } else { cell.clone() + &padding }
        });
        padded.collect::<Vec<_>>().join(SEPARATOR).trim_end().to_owned()
    }
}

/// Markdown drops the cells beyond `column_count`, so they join the last one.
fn format_pipe_row(cells: &[String], column_count: usize) -> String {
    let cells: Vec<String> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    let (leading, trailing) = cells.split_at(column_count.min(cells.len()).saturating_sub(1));
    let leading: String = leading.iter().map(|cell| format!("{cell}{SEPARATOR}")).collect();
    format!("| {leading}{} |\n", trailing.join(" \\| "))
}

/// Keeps only the alignment.
fn shorten_rule_cell(cell: &str) -> String {
    let get_colon = |is_present| if is_present { ":" } else { "" };
    format!("{}---{}", get_colon(cell.starts_with(':')), get_colon(cell.ends_with(':')))
}

fn parse_cells(line: &str) -> Vec<String> {
    let line = break_backtick_runs(line.trim(), 2).replace('\t', " ");
    let mut cells: Vec<String> = Vec::new();
    for piece in line.strip_prefix('|').unwrap_or(&line).split('|') {
        match cells.last_mut().filter(|cell| cell.ends_with('\\')) {
            Some(escaped) => {
                escaped.pop();
                escaped.extend(["|", piece]);
            }
            None => cells.push(piece.to_owned()),
        }
    }
    if cells.len() > 1 {
        cells.pop_if(|last| last.is_empty());
    }
    cells.iter().map(|cell| cell.trim().to_owned()).collect()
}
