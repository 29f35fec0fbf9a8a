//! Prints rows in columns aligned by Unicode display width.

use threadbound_gateway::core::text::printable;
use unicode_width::UnicodeWidthStr;

use super::output::{Sink, TerminalOutput};
use super::style::Style;

pub(crate) fn print_table<const N: usize>(
    output: &mut TerminalOutput,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) {
    for (index, line) in format_lines(std::iter::once(heading.map(String::from)).chain(rows)).iter().enumerate() {
        output.print_line(Sink::Stdout, if index == 0 { Style::Bold } else { Style::Plain }, line);
    }
}

fn format_lines<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell).replace(['\n', '\t'], " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let padded = |(cell, width): (&String, usize)| format!("{cell}{}", " ".repeat(width - cell.width() + 2));
    rows.iter().map(|row| row.iter().zip(widths).map(padded).collect::<String>().trim_end().to_owned()).collect()
}
