//! A user unit for systemd.

use std::env;
use std::path::PathBuf;

use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::text;

use super::manager::{SIGNATURE, ServiceManager, run_manager_command};
use super::spec::ServiceSpec;

const UNIT: &str = "threadbound.service";

pub(super) struct Systemd {
    pub home: PathBuf,
}

impl ServiceManager for Systemd {
    fn service_file_path(&self) -> PathBuf {
        let config_home = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|directory| directory.is_absolute());
        config_home.unwrap_or_else(|| self.home.join(".config")).join("systemd/user").join(UNIT)
    }

    fn render_service_file(&self, ServiceSpec { program, args, env }: &ServiceSpec) -> Result<String, UserError> {
        if program.contains(['"', '\'', '\\']) {
            let cause = format!(
                "systemd cannot run a program whose path contains a quote or a backslash: {}.",
                text::format_inline_code(program)
            );
            return Err(UserError::new(Code::InvalidConfig, cause, "Move the executable to another directory."));
        }
        // systemd expands variables only in arguments.
        let args = args.iter().map(|arg| quote_argument(&arg.replace('$', "$$")));
        let command = [quote_argument(program)].into_iter().chain(args).collect::<Vec<_>>().join(" ");
        let env: String = env
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quote_argument(&format!("{name}={value}"))))
            .collect();
        Ok(format!(
            "\
# {SIGNATURE}, which may write it again.
# Put your own changes in a drop-in, with `systemctl --user edit threadbound`.

[Unit]
Description=threadbound gateway for coding agents in chat threads

[Service]
Type=exec
ExecStart={command}
ExecReload=kill -HUP $MAINPID
{env}\
# Only the gateway is signalled, so turns outlive a restart. If no gateway comes back within
# acp.runtime.detachGraceSeconds, each agent is ended by its own keeper.
KillMode=process
# An agent's tool that runs out of memory must not take the gateway with it.
OOMPolicy=continue
Restart=on-failure
RestartSec=5

[Install]
WantedBy=default.target
"
        ))
    }

    async fn start(&self) -> Result<(), UserError> {
        run_manager_command("systemctl", &["--user", "daemon-reload"]).await?;
        run_manager_command("systemctl", &["--user", "enable", UNIT]).await?;
        run_manager_command("systemctl", &["--user", "restart", UNIT]).await
    }

    async fn stop(&self) -> Result<(), UserError> {
        run_manager_command("systemctl", &["--user", "disable", "--now", UNIT]).await
    }

    async fn reload_after_removal(&self) -> Result<(), UserError> {
        run_manager_command("systemctl", &["--user", "daemon-reload"]).await
    }

    fn log_location(&self) -> String {
        "`journalctl --user -u threadbound`".into()
    }

    fn post_install_hint(&self) -> String {
        "To keep it running while you are logged out, and to start it at boot, run `loginctl enable-linger`.".into()
    }
}

fn quote_argument(argument: &str) -> String {
    format!("\"{}\"", argument.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
