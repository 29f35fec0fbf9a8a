//! Translates a policy to a profile for macOS's `sandbox-exec`, in which the last matching rule applies.

use std::path::Path;

use threadbound_core::sandbox::{Access, Policy};

use crate::util::path_hash::hash_path;

pub(super) const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Launch Services and Apple events are left out, since they start programs outside the sandbox.
const BASE_PROFILE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork pseudo-tty sysctl-read ipc-posix-sem ipc-posix-shm user-preference-read system-socket)
(allow signal process-info* (target same-sandbox))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.cfprefsd.agent")
  (global-name "com.apple.cfprefsd.daemon")
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.logd")
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.trustd.agent"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
"#;

const FINAL_RULES: &str = r#"(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"#;

pub(super) fn build_profile(policy: &Policy) -> String {
    let mut profile = BASE_PROFILE.to_owned();
    // A parent sorts before its children, so the nearest rule is the last to match.
    for (path, access) in &policy.rules {
        let (allowed, denied) = match access {
            Access::Write => ("file-read* file-write* network-bind network-outbound", ""),
            Access::Read => ("file-read*", "file-write* network-bind network-outbound"),
            Access::Connect => ("network-outbound", "file-read* file-write* network-bind"),
            Access::Hidden | Access::Private => ("", "file-read* file-write* network-bind network-outbound"),
        };
        for (action, operations) in [("allow", allowed), ("deny", denied)] {
            if !operations.is_empty() {
                profile += &format!("({action} {operations} (subpath {}))\n", quote_path(path));
            }
        }
    }
    // Rules match paths, so renaming a directory would move its contents out of them.
    for path in policy.rules.keys() {
        profile += &format!("(deny file-write-unlink (literal {}))\n", quote_path(path));
    }
    if let Some(directory) = &policy.shared_git_directory {
        profile += &format!("(allow file-write* (literal {}))\n", quote_path(&directory.join("packed-refs.lock")));
    }
    profile + FINAL_RULES
}

/// Marks the sandbox's processes as those of `keeper_directory`, and of the directory that holds all keepers.
pub(super) fn build_marker_rules(keeper_directory: &Path) -> String {
    let directories = keeper_directory.ancestors().take(2);
    directories
        .map(|directory| format!("(allow mach-lookup (global-name \"{}\"))\n", format_marker(directory)))
        .collect()
}

/// The name of a service that does not exist, and that only the sandboxes of `directory` allow. No process can leave its
/// sandbox, so this identifies even one of Apple's programs, whose environment macOS hides.
pub(crate) fn format_marker(directory: &Path) -> String {
    format!("threadbound.{:x}", hash_path(directory, 60))
}

fn quote_path(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandbox_has_the_markers_of_its_keeper_and_of_all_keepers() {
        let rules = build_marker_rules(Path::new("/keepers/a"));
        let has_marker = |directory| rules.contains(&format!("\"{}\"", format_marker(Path::new(directory))));
        assert_eq!(["/keepers/a", "/keepers", "/keepers/b", "/"].map(has_marker), [true, true, false, false]);
    }

    #[test]
    fn nested_rules_follow_their_parents_and_paths_are_quoted() {
        let rules = [("/w/.git/hooks", Access::Read), ("/w", Access::Write), ("/w/a\") (allow \\", Access::Hidden)];
        let rules = rules.map(|(path, access)| (path.into(), access)).into();
        let profile = build_profile(&Policy { rules, shared_git_directory: Some("/r".into()), ..Policy::default() });
        assert!(profile.starts_with("(version 1)\n(deny default)\n"));
        assert_eq!(
            profile.strip_prefix(BASE_PROFILE).unwrap().strip_suffix(FINAL_RULES).unwrap(),
            r#"(allow file-read* file-write* network-bind network-outbound (subpath "/w"))
(allow file-read* (subpath "/w/.git/hooks"))
(deny file-write* network-bind network-outbound (subpath "/w/.git/hooks"))
(deny file-read* file-write* network-bind network-outbound (subpath "/w/a\") (allow \\"))
(deny file-write-unlink (literal "/w"))
(deny file-write-unlink (literal "/w/.git/hooks"))
(deny file-write-unlink (literal "/w/a\") (allow \\"))
(allow file-write* (literal "/r/packed-refs.lock"))
"#
        );
    }
}
