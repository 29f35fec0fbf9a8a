//! Logs go to stderr, at the level that `THREADBOUND_LOG` names, as text or as `THREADBOUND_LOG_FORMAT` says.

use std::{env, io};

use threadbound_gateway::core::error::{Code, UserError};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub(crate) fn init_logging(default_level: LevelFilter) -> Result<(), UserError> {
    let level = match env::var("THREADBOUND_LOG").unwrap_or_default().trim() {
        "" => default_level,
        level_name => level_name.parse().map_err(|_| {
            let fix = "Set it to `off`, `error`, `warn`, `info`, `debug` or `trace`.";
            UserError::new(Code::InvalidConfig, "`THREADBOUND_LOG` is not a log level.", fix)
        })?,
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let layer = match env::var("THREADBOUND_LOG_FORMAT").unwrap_or_default().trim().to_lowercase().as_str() {
        "" | "text" => layer.boxed(),
        "json" => layer.json().flatten_event(true).boxed(),
        _ => {
            return Err(UserError::new(
                Code::InvalidConfig,
                "`THREADBOUND_LOG_FORMAT` is not a valid log format.",
                "Set it to `text` or `json`.",
            ));
        }
    };
    // Library logs are excluded: libraries do not know which headers and frames contain a secret.
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target("threadbound", level)).init();
    Ok(())
}
