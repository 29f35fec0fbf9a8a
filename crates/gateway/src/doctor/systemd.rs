//! Unless its unit sets `KillMode=process`, systemd kills the keepers with the gateway, so every restart interrupts the
//! running turns.

use std::time::Duration;

use threadbound_core::view::{Diagnostic, Severity};
use tokio::process::Command;
use tokio::time::timeout;

const SYSTEMCTL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
struct Unit<'a> {
    name: &'a str,
    /// `--user` or `--system`: selects the service manager.
    manager_flag: &'static str,
}

/// Returns `None` unless this process is part of a systemd service.
pub(super) async fn check_kill_mode() -> Option<Diagnostic> {
    let cgroups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let unit = Unit::from_cgroups(&cgroups)?;
    let mut command = Command::new("systemctl");
    command.args([unit.manager_flag, "show", "--property=KillMode,MainPID", "--", unit.name]).kill_on_drop(true);
    let properties =
        timeout(SYSTEMCTL_TIMEOUT, command.output()).await.ok().and_then(Result::ok).map(|output| output.stdout);
    Some(unit.diagnose(&String::from_utf8_lossy(&properties.unwrap_or_default()), std::process::id()))
}

impl<'a> Unit<'a> {
    fn from_cgroups(cgroups: &'a str) -> Option<Self> {
        let path = cgroups.lines().find(|line| line.starts_with("0::") || line.contains(":name=systemd:"))?;
        let name = path.rsplit('/').next().filter(|name| name.ends_with(".service"))?;
        Some(Self { name, manager_flag: if path.contains("/user@") { "--user" } else { "--system" } })
    }

    fn diagnose(&self, properties: &str, pid: u32) -> Diagnostic {
        let Self { name, manager_flag } = self;
        let property = |key: &str| properties.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let fix = format!("Run `systemctl {manager_flag} edit {name}`, and add `KillMode=process` under `[Service]`.");
        match property("KillMode") {
            Some("process" | "none") => Diagnostic::ok("systemd", format!("Turns survive a restart of `{name}`.")),
            Some(mode) => {
                let text = format!("`{name}` has `KillMode={mode}`, so restarting it interrupts every turn.");
                // Otherwise the unit may be a terminal's, or cron's.
                let is_main_process = property("MainPID") == Some(&pid.to_string());
                Diagnostic {
                    severity: if is_main_process { Severity::Error } else { Severity::Warning },
                    ..Diagnostic::error("systemd", text, fix)
                }
            }
            None => {
                Diagnostic::warning("systemd", format!("`systemctl` did not report the `KillMode` of `{name}`."), fix)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn service_cgroup_is_distinguished_from_login_and_container_cgroups() {
        let system = Unit::from_cgroups("0::/system.slice/threadbound.service\n");
        assert_eq!(system, Some(Unit { name: "threadbound.service", manager_flag: "--system" }));
        let user =
            Unit::from_cgroups("4:memory:/\n1:name=systemd:/user.slice/user@1000.service/app.slice/bot.service\n");
        assert_eq!(user, Some(Unit { name: "bot.service", manager_flag: "--user" }));
        assert_eq!(Unit::from_cgroups("0::/user.slice/user@1000.service/app.slice/vte-spawn-1.scope\n"), None);
        assert_eq!(Unit::from_cgroups("0::/\n"), None);
    }

    #[test]
    fn unsafe_kill_mode_is_an_error_only_if_the_gateway_is_the_main_process() {
        let get_severity = |properties| {
            Unit { name: "threadbound.service", manager_flag: "--system" }.diagnose(properties, 7).severity
        };
        assert_eq!(get_severity("MainPID=7\nKillMode=process\n"), Severity::Ok);
        assert_eq!(get_severity("MainPID=7\nKillMode=control-group\n"), Severity::Error);
        assert_eq!(get_severity("MainPID=7\nKillMode=mixed\n"), Severity::Error);
        assert_eq!(get_severity("MainPID=3\nKillMode=control-group\n"), Severity::Warning);
        assert_eq!(get_severity(""), Severity::Warning);
    }
}
