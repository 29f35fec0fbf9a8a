//! Tests `import openclaw` and `export openclaw`. The fixtures are synthetic and cover both of OpenClaw's storage
//! layouts.

mod invalid_input;
mod samples;
mod support;
mod threads;
