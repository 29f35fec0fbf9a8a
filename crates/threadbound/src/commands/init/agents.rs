//! Which agents are installed and open a session, and which one is the default.

use threadbound_gateway::core::id::AgentId;
use threadbound_gateway::core::view::{Diagnostic, Severity};
use threadbound_gateway::runtime::Catalog;

use crate::commands::doctor;
use crate::config::Settings;
use crate::terminal::InteractiveTerminal;
use crate::terminal::exit::Exit;

const DEMO: &str = "demo";
const SUGGESTED: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

/// Returns `None` if no agent is installed yet, so that the first one installed becomes the default.
pub(super) async fn choose_default_agent(
    terminal: &mut InteractiveTerminal<'_>,
    mut defaults: Settings,
    requested: Option<&str>,
) -> Result<Option<AgentId>, Exit> {
    // The catalog is only queried for names and hints; it starts no agent.
    let catalog = Catalog::new(defaults.config.acp.clone(), Default::default(), Vec::new(), Some(Default::default()));
    let resolve_id = |name: &str| catalog.resolve(Some(name)).map(|agent| agent.id);
    let requested = requested.map(resolve_id).transpose()?;

    terminal.print_heading("Agents");
    terminal.output.flush().await?;
    // Prevents the doctor from reporting a real agent as the default before one is chosen.
    defaults.config.acp.default_agent = Some(DEMO.into());
    let mut diagnostics = doctor::check_agents(defaults).await;
    diagnostics.retain(|diagnostic| diagnostic.severity != Severity::Ok || get_agent_name(diagnostic).is_some());
    diagnostics.sort_by_key(|diagnostic| diagnostic.severity);
    doctor::print_diagnostics(terminal.output, &diagnostics);

    let installed: Vec<_> = diagnostics.iter().filter_map(get_agent_name).collect();
    let (candidates, without_approval_mode): (Vec<&str>, Vec<&str>) =
        installed.into_iter().partition(|agent| catalog.is_default_candidate(agent));
    match (requested, &candidates[..]) {
        (Some(requested), _) => Ok(Some(requested)),
        (None, []) if !without_approval_mode.is_empty() => {
            let agent = without_approval_mode[0];
            terminal.print_warning(&format!(
                "`{agent}` has no approval mode, so `demo` stays the default. To use it anyway, pass `--agent {agent}`."
            ));
            Ok(None)
        }
        (None, []) => {
            terminal.print_warning("No coding agent is on PATH. Until one is installed, the built-in `demo` agent answers. It has no model.");
            for agent in SUGGESTED {
                let install = catalog.resolve(Some(agent))?.install.unwrap_or_default();
                terminal.print(&format!("For {agent}: `{install}`"));
            }
            Ok(None)
        }
        (None, [only]) => Ok(Some((*only).into())),
        (None, [first, ..]) => {
            terminal.prompt_value("Which is the default agent?", "--agent", Some(first), resolve_id).await.map(Some)
        }
    }
}

fn get_agent_name(diagnostic: &Diagnostic) -> Option<&str> {
    diagnostic.subject.strip_prefix("agent ").filter(|agent| *agent != DEMO)
}
