//! What every gateway of this binary has in common, whether `serve` or `chat` starts it.

use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::runtime::os;
use threadbound_gateway::{Builder, Gateway};

use crate::commands::{demo, mcp};
use crate::config::Settings;

pub(crate) fn create_gateway_builder(settings: &Settings) -> Result<Builder, UserError> {
    let exe_not_found_error = |error| {
        let cause = format!("Cannot locate the threadbound executable: {error}.");
        UserError::new(Code::BackendUnavailable, cause, "Start it by its full path.")
    };
    // An agent starts the tool server, so it needs the executable's real path.
    let (program, file) =
        (os::get_current_exe().map_err(exe_not_found_error)?, std::env::current_exe().map_err(exe_not_found_error)?);
    Ok(Gateway::builder(settings.config.clone(), settings.store_path.clone())
        .demo_agent(program.display().to_string(), vec![demo::SUBCOMMAND.into()])
        .tool_server(file.display().to_string(), vec![mcp::SUBCOMMAND.into()]))
}
