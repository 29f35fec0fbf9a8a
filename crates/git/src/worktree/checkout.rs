//! Writes a commit's files with only the operator's filters, and finds the filters that did not run.

use std::collections::BTreeSet;

use threadbound_core::error::{Code, UserError};
use threadbound_core::text::format_inline_code;

use crate::paths::{format_path, remove_recursively, split_records};
use crate::remote::connection::{RemoteCredentials, allow_network};
use crate::remote::fetch::CLONE_TIMEOUT;
use crate::repository::{IsolatedRepository, Repository};

const LFS_DRIVER: &str = "lfs";

/// Downloads the blobs that a partial clone lacks, and the files of Git LFS. Returns a warning if those stay pointers.
pub(super) fn check_out_files(
    checkout: &Repository,
    commit: &str,
    is_untrusted: bool,
    credentials: Option<&RemoteCredentials>,
) -> Result<Option<UserError>, UserError> {
    if checkout.has_operator_filter(LFS_DRIVER.as_bytes()) {
        // Otherwise the downloads would be removed with the isolated git directory.
        let _ = std::fs::create_dir(checkout.common_directory.join("lfs"));
    }
    let isolated = IsolatedRepository::create(checkout, commit)?;
    let read_tree = |skip_smudge: &str| {
        let command = allow_network(checkout, isolated.git(&["read-tree", "--reset", "-u", commit]), credentials);
        command.env("GIT_LFS_SKIP_SMUDGE", skip_smudge).timeout(CLONE_TIMEOUT).run()
    };
    let build_warning = |cause: &str, fix: &str| {
        UserError::new(Code::BackendUnavailable, format!("The files of Git LFS are pointers, because {cause}."), fix)
    };
    // That file chooses the server that the gateway would connect to.
    if is_untrusted && checkout.resolve_revision(&format!("{commit}:.lfsconfig"))?.is_some() {
        let warning = build_warning("the fork has an `.lfsconfig`", "Review that file, then run `git lfs pull`.");
        return read_tree("1").map(|()| Some(warning));
    }
    match read_tree("0") {
        Err(error) if checkout.has_operator_filter(LFS_DRIVER.as_bytes()) => {
            checkout.runner.check_cancelled()?;
            remove_recursively(&checkout.git_directory.join("index.lock"))?;
            read_tree("1")?;
            let fix = "Check that `git lfs fetch` works in the repository as the gateway's user, then spawn again.";
            Ok(Some(UserError { detail: error.detail, ..build_warning("they could not be downloaded", fix) }))
        }
        result => result.map(|()| None),
    }
}

/// Returns the drivers that only the repository's config defines and that must run in the sandbox, and a warning if
/// Git LFS is needed and not installed.
pub(super) fn find_pending_filters(
    checkout: &Repository,
    is_sandboxed: bool,
) -> Result<(Vec<String>, Option<UserError>), UserError> {
    let paths = checkout.git(&["ls-files", "-z"]).read_bytes()?;
    let has_attributes = split_records(&paths).any(|path| path.ends_with(b".gitattributes"));
    if !has_attributes && !checkout.common_directory.join("info/attributes").exists() {
        return Ok((Vec::new(), None));
    }
    let attributes = checkout.git(&["check-attr", "-z", "--stdin", "filter"]).input(paths).read_bytes()?;
    let drivers: BTreeSet<_> = attributes.split(|&byte| byte == 0).skip(2).step_by(3).collect();
    let (mut pending_drivers, mut warning) = (Vec::new(), None);
    for driver in drivers.into_iter().filter(|driver| !checkout.has_operator_filter(driver)).map(format_path) {
        let has_key = |name: &str| {
            let key = format!("filter.{driver}.{name}");
            checkout.list_config().any(|entry| entry.key == key.as_bytes())
        };
        let is_simple_name = driver.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let is_encoding = has_key("process") || (has_key("smudge") && has_key("clean"));
        if is_encoding && is_sandboxed && is_simple_name {
            pending_drivers.push(driver);
        } else if is_encoding {
            // The next `git add` would encode the stored content a second time.
            let cause = format!(
                "The repository's config defines the filter {}. Such a program runs only in the sandbox, and only if \
                 its name has just letters, digits, `-` and `_`.",
                format_inline_code(&driver)
            );
            let fix = "Enable the sandbox, move the filter to the global git config, or spawn with `--worktree=no`.";
            return Err(UserError::new(Code::PolicyRejected, cause, fix));
        } else if driver == LFS_DRIVER {
            let cause = "The files of Git LFS are pointers, because Git LFS is not set up for the gateway's user.";
            let fix = "Install `git-lfs`, run `git lfs install` as that user, then spawn again.";
            warning = Some(UserError::new(Code::BackendUnavailable, cause, fix));
        }
    }
    Ok((pending_drivers, warning))
}
