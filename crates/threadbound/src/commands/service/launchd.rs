//! A launch agent for macOS.

use std::path::PathBuf;

use threadbound_gateway::core::error::UserError;

use super::manager::{SIGNATURE, ServiceManager, run_manager_command};
use super::spec::{ServiceSpec, to_printable_string};
use crate::terminal::markdown::format_path;

const LABEL: &str = "threadbound";

pub(super) struct Launchd {
    pub home: PathBuf,
}

impl Launchd {
    fn log_file(&self) -> PathBuf {
        self.home.join("Library/Logs/threadbound.log")
    }
}

impl ServiceManager for Launchd {
    fn service_file_path(&self) -> PathBuf {
        self.home.join(format!("Library/LaunchAgents/{LABEL}.plist"))
    }

    fn render_service_file(&self, ServiceSpec { program, args, env }: &ServiceSpec) -> Result<String, UserError> {
        let arguments: String =
            [program].into_iter().chain(args).map(|argument| format!("    {}\n", plist_string(argument))).collect();
        let env: String =
            env.iter().map(|(name, value)| format!("    <key>{name}</key>{}\n", plist_string(value))).collect();
        let log = plist_string(&to_printable_string(self.log_file())?);
        Ok(format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {SIGNATURE}, which may write it again. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array>
{arguments}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{env}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <!-- Only the gateway is signalled, so turns outlive a restart. -->
  <key>AbandonProcessGroup</key><true/>
  <key>StandardErrorPath</key>{log}
</dict>
</plist>
"#
        ))
    }

    /// launchd reads a file only when it loads it.
    async fn start(&self) -> Result<(), UserError> {
        self.stop().await?;
        run_manager_command(
            "launchctl",
            &["bootstrap", &get_launchd_domain(), &to_printable_string(self.service_file_path())?],
        )
        .await
    }

    async fn stop(&self) -> Result<(), UserError> {
        let service = format!("{}/{LABEL}", get_launchd_domain());
        let is_loaded = run_manager_command("launchctl", &["print", &service]).await.is_ok();
        if is_loaded { run_manager_command("launchctl", &["bootout", &service]).await } else { Ok(()) }
    }

    async fn reload_after_removal(&self) -> Result<(), UserError> {
        Ok(())
    }

    fn log_location(&self) -> String {
        format_path(&self.log_file())
    }

    fn post_install_hint(&self) -> String {
        format!(
            "It runs while you are logged in. `launchctl kill HUP {}/{LABEL}` reloads its config.",
            get_launchd_domain()
        )
    }
}

fn get_launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn plist_string(text: &str) -> String {
    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}
