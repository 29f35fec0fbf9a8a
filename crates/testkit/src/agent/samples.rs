//! Sample texts that the agent outputs on request, for tests to compare against.

/// `t0001 t0002 … `, each token followed by a space.
pub fn tokens(count: usize) -> String {
    (1..=count).map(|number| format!("t{number:04} ")).collect()
}

/// A fenced block of numbered lines, 50 characters each.
pub fn code_block(lines: usize) -> String {
    let body: String =
        (1..=lines).map(|line| format!("    let value_{line:04} = compute({line:04}, \"*not bold*\");\n")).collect();
    format!("```rust\n{body}```\n")
}

/// A table with one wide cell, so that it grows when its columns are padded.
pub fn table(rows: usize) -> String {
    let body: String = (1..=rows).map(|row| format!("|a{row:03}|b{row:03}|\n")).collect();
    format!("|Name|A heading that is much wider than any cell below it|\n|-|-|\n{body}")
}
