//! Terminal input and output.

pub(crate) mod exit;
pub(crate) mod input;
mod interactive;
pub(crate) mod markdown;
mod output;
mod style;
pub(crate) mod table;
pub(crate) mod tool_details;
mod view;

pub(crate) use self::interactive::InteractiveTerminal;
pub(crate) use self::output::{Sink, TerminalOutput};
pub(crate) use self::style::Style;
pub(crate) use self::view::EventRenderer;
