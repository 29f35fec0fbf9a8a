//! Terminal colours. All text passes through `apply_style`, which escapes control sequences.

use threadbound_gateway::core::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Bold,
    Dim,
    Red,
    Green,
    Yellow,
    Cyan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Palette {
    Colour,
    Monochrome,
}

impl Palette {
    pub(super) fn detect(stream: &impl std::io::IsTerminal) -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        if stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb" {
            Self::Colour
        } else {
            Self::Monochrome
        }
    }

    pub(crate) fn apply_style(self, style: Style, text: &str) -> String {
        let text = printable(text);
        let code = match (self, style) {
            (Self::Monochrome, _) | (_, Style::Plain) => return text.into_owned(),
            (_, Style::Bold) => 1,
            (_, Style::Dim) => 2,
            (_, Style::Red) => 31,
            (_, Style::Green) => 32,
            (_, Style::Yellow) => 33,
            (_, Style::Cyan) => 36,
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}
