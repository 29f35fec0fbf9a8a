//! The store: its disk, its integrity, its invariants, stale bindings and parked messages.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use threadbound_core::error::UserError;
use threadbound_core::id::AccountId;
use threadbound_core::session::SessionSpec;
use threadbound_core::text::{self, format_count};
use threadbound_core::view::{Diagnostic, Severity};
use threadbound_runtime::keeper::ProcessLauncher;
use threadbound_runtime::{Acpx, Native, Registry};
use threadbound_store::admin::diagnostics::{self, DiagnosticReport, ParkedGroup, SchemaStatus};
use threadbound_store::admin::maintenance;
use threadbound_store::tables::undecodable::{self, Report};
use threadbound_store::{Location, Store, StoreError, Tx};

use super::context::{CheckContext, build_diagnostic};

/// The maximum number of items that one diagnostic lists.
const MAX_LISTED: usize = 10;
/// A disk with less free space than this counts as full.
const HEADROOM_BYTES: usize = 1 << 20;

pub(super) async fn check_store(context: &CheckContext<'_>, store: Option<&Location>) -> Vec<Diagnostic> {
    let Some(store) = store else { return Vec::new() };
    let mut diagnostics = check_contents(context, store).await;
    let path = if let Location::File(path) = store { path } else { &context.settings.state_directory };
    if let Err(error) = run_blocking(path, |path| check_writable(path)).await {
        let text =
            format!("Cannot write to the directory of {}: {error}.", text::format_inline_code(&path.to_string_lossy()));
        diagnostics.push(Diagnostic::error(
            "disk",
            text,
            "Free disk space there, and check the directory's permissions.",
        ));
    }
    diagnostics
}

/// Why the running gateway cannot use its store, if it cannot.
pub(super) async fn find_failure(store: &Store) -> Option<Diagnostic> {
    let error = store.read(maintenance::probe).await.err().or_else(|| store.last_commit_error())?;
    Some(describe_store_error(&text::format_inline_code(&store.location()?.to_string()), error))
}

/// Writes an unnamed temporary file, so that nothing is left on disk.
fn check_writable(store: &Path) -> Result<(), StoreError> {
    let Some(directory) = store.ancestors().skip(1).find(|directory| directory.exists()) else { return Ok(()) };
    let written = tempfile::tempfile_in(directory).and_then(|mut file| file.write_all(&vec![0; HEADROOM_BYTES]));
    written.map_err(|error| StoreError::Failed(error.kind().to_string()))
}

async fn check_contents(context: &CheckContext<'_>, store: &Location) -> Vec<Diagnostic> {
    let name = text::format_inline_code(&store.to_string());
    match run_blocking(&(store.clone(), add_builtin_backends(context.registry.clone())), read_contents).await {
        Ok(Ok((check_results, report))) => [
            describe_integrity(&name, &check_results, &report),
            check_stale_bindings(context, &check_results),
            describe_parked(&check_results.parked, |text| {
                let fix = "Fix the cause on the platform, and retry it in `threadbound console`. Or discard all with \
                    `threadbound doctor --discard-parked`; `threadbound transcript SESSION` keeps the text.";
                Diagnostic::warning("parked messages", text, fix)
            }),
        ]
        .concat(),
        Ok(Err(SchemaStatus::Outdated)) => vec![Diagnostic::warning(
            "store",
            format!("{name} is intact, in an older format, so its contents were not checked."),
            "Run `threadbound backup FILE`. The next start migrates the store.",
        )],
        Ok(Err(_)) if context.healths.is_some() => vec![Diagnostic::error(
            "store",
            format!("{name} was deleted or emptied while the gateway ran."),
            "Stop the gateway, and run `threadbound restore FILE`.",
        )],
        Ok(Err(_)) => {
            vec![Diagnostic::ok("store", format!("The store does not exist yet. The first start creates {name}."))]
        }
        Err(error) => vec![describe_store_error(&name, error)],
    }
}

/// Makes the repairs that lose no data and send no messages, and reports them. Safe while a gateway runs. A store that
/// is missing, corrupt or in another format is not modified.
pub async fn repair(store: &Location) -> Vec<Diagnostic> {
    match run_blocking(store, |store| modify_intact_store(store, diagnostics::remove_dead_bindings)).await {
        Ok(0) => Vec::new(),
        Ok(count) => vec![Diagnostic::ok("repair", format!("Removed {}.", format_count(count, "stale binding")))],
        Err(error) => vec![build_diagnostic(Severity::Error, "repair", error.into())],
    }
}

/// Discards every parked message without sending it, and reports them. Safe while a gateway runs.
pub async fn discard_parked(store: &Location) -> Vec<Diagnostic> {
    match run_blocking(store, |store| modify_intact_store(store, diagnostics::dismiss_parked)).await {
        Ok(discarded) => describe_parked(&discarded, |text| Diagnostic::ok("repair", format!("Discarded: {text}"))),
        Err(error) => vec![build_diagnostic(Severity::Error, "repair", error.into())],
    }
}

/// Returns the default value, and changes nothing, if the store is missing or in another format.
fn modify_intact_store<T: Default>(
    store: &Location,
    modify: fn(&mut dyn Tx) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let Some(mut store) = store.open_unmigrated()? else { return Ok(T::default()) };
    if diagnostics::verify_integrity(&mut *store) != Ok(SchemaStatus::Current) {
        return Ok(T::default());
    }
    store.begin()?;
    let result = modify(&mut *store)?;
    store.commit().map(|()| result)
}

/// The checks that are left out for a large store, since they read all of it.
pub async fn check_large_store(store: &Location) -> Vec<Diagnostic> {
    let name = text::format_inline_code(&store.to_string());
    let check_results = run_blocking(store, |store| {
        let Some(mut store) = store.open_unmigrated()? else { return Ok(None) };
        store.begin_read()?;
        let registry = add_builtin_backends(Registry::default());
        Ok(if diagnostics::is_large(&mut *store)? { read_all_contents(&mut *store, &registry)?.ok() } else { None })
    });
    match check_results.await {
        Ok(check_results) => check_results
            .iter()
            .flat_map(|(check_results, report)| describe_integrity(&name, check_results, report))
            .collect(),
        Err(error) => vec![describe_store_error(&name, error)],
    }
}

async fn run_blocking<Argument: Clone + Send + 'static, T: Send + 'static>(
    argument: &Argument,
    work: fn(&Argument) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let argument = argument.clone();
    tokio::task::spawn_blocking(move || work(&argument)).await.map_err(|error| StoreError::Failed(error.to_string()))?
}

/// They only decode handles here, so their keepers' directory is never used.
fn add_builtin_backends(mut registry: Registry) -> Registry {
    let keepers = Arc::new(ProcessLauncher::new(Default::default()));
    registry.register(Arc::new(Native::new(keepers.clone())));
    registry.register(Arc::new(Acpx::new(keepers)));
    registry
}

/// The check results, or the store's format if it cannot be checked.
type ContentCheck = Result<(DiagnosticReport, Report), SchemaStatus>;

fn read_contents((store, registry): &(Location, Registry)) -> Result<ContentCheck, StoreError> {
    let Some(mut store) = store.open_unmigrated()? else { return Ok(Err(SchemaStatus::Empty)) };
    store.begin_read()?;
    if !diagnostics::is_large(&mut *store)? {
        return read_all_contents(&mut *store, registry);
    }
    Ok(Ok((diagnostics::run_quick_check(&mut *store)?, find_undecodable(&mut *store, false, registry)?)))
}

fn read_all_contents(store: &mut dyn Tx, registry: &Registry) -> Result<ContentCheck, StoreError> {
    Ok(match diagnostics::verify_integrity(store)? {
        SchemaStatus::Current => Ok((diagnostics::run_full_check(store)?, find_undecodable(store, true, registry)?)),
        other => Err(other),
    })
}

fn find_undecodable(store: &mut dyn Tx, is_thorough: bool, registry: &Registry) -> Result<Report, StoreError> {
    undecodable::find_all(store, is_thorough, &|backend, handle| registry.can_decode(backend, handle))
}

fn describe_store_error(name: &str, error: StoreError) -> Diagnostic {
    let restore_fix = "Stop the gateway and run `threadbound restore FILE`, or move the store aside to start empty.";
    let fix = matches!(error, StoreError::Corrupt(_)).then(|| restore_fix.to_owned());
    let error = UserError::from(error);
    let error =
        UserError { cause: format!("{} The store is {name}.", error.cause), fix: fix.unwrap_or(error.fix), ..error };
    build_diagnostic(Severity::Error, "store", error)
}

fn describe_undecodable(report: &Report) -> Vec<Diagnostic> {
    let sessions: Vec<String> = report.sessions.iter().map(|(key, column)| format!("{key} ({column})")).collect();
    let kinds = [
        ("session", &sessions, "End each with `threadbound close SESSION` or `threadbound delete SESSION`."),
        ("schedule", &report.schedules, "Remove each with `threadbound schedule delete ID`, and add it again."),
        ("unsent message", &report.messages, "`threadbound transcript SESSION` has the text of an answer."),
        ("event", &report.events, "The rest of the transcript is readable. `threadbound delete SESSION` removes it."),
    ];
    let describe = |(noun, ids, fix): (&str, &Vec<String>, &str)| {
        let text = format!("{} cannot be decoded: {}.", format_count(ids.len(), noun), format_list(ids));
        Diagnostic::error(
            "undecodable data",
            text,
            format!("{fix} If a newer threadbound wrote the data, upgrade instead."),
        )
    };
    kinds.into_iter().filter(|(_, ids, _)| !ids.is_empty()).map(describe).collect()
}

fn describe_integrity(name: &str, check_results: &DiagnosticReport, report: &Report) -> Vec<Diagnostic> {
    let mut diagnostics = describe_invariants(name, check_results);
    diagnostics.retain(|diagnostic| diagnostic.severity != Severity::Ok || report.is_empty());
    [diagnostics, describe_undecodable(report)].concat()
}

fn describe_invariants(name: &str, check_results: &DiagnosticReport) -> Vec<Diagnostic> {
    let open_sessions =
        format_count(check_results.open_sessions.iter().map(|group| group.keys.len()).sum(), "open session");
    let Some(violations) = &check_results.violations else {
        let text = format!(
            "{name} has {open_sessions}. It is large, so only `threadbound doctor --thorough` reads all of it."
        );
        return vec![Diagnostic::ok("store", text)];
    };
    if violations.is_empty() {
        return vec![Diagnostic::ok("store", format!("{name} is intact, with {open_sessions}."))];
    }
    let fix = "If nobody edited the store, this is a bug: keep a `threadbound backup` and report it. Then delete the \
        sessions concerned, or restore an earlier backup.";
    let violation_diagnostics = violations.iter().map(|violation| {
        let text = format!(
            "Store invariant violated: {}. Affected rows: {}.",
            violation.invariant,
            format_list(&violation.violating_ids)
        );
        Diagnostic::error("store", text, fix)
    });
    violation_diagnostics.collect()
}

fn check_stale_bindings(context: &CheckContext, check_results: &DiagnosticReport) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    if !check_results.dead_bindings.is_empty() {
        let text = format!("The session is closed or missing for {}.", format_list(&check_results.dead_bindings));
        diagnostics.push(Diagnostic::error("stale bindings", text, "`threadbound doctor --fix` removes them."));
    }
    let removed_accounts = check_results
        .sessions_by_account
        .iter()
        .filter(|(account, _)| !context.settings.accounts.contains_key(account));
    let removed_account_by_session: BTreeMap<_, _> =
        removed_accounts.flat_map(|(account, keys)| keys.iter().map(move |key| (key, account))).collect();
    let mut sessions_by_problem = BTreeMap::<Problem, Vec<String>>::new();
    // Another node's agents and directories cannot be checked from this host.
    for group in check_results
        .open_sessions
        .iter()
        .filter(|group| group.home_node.is_none() || group.home_node.as_ref() == context.node)
    {
        let policy_problem = find_policy_problem(context, &group.spec);
        for key in &group.keys {
            if let Some(problem) = removed_account_by_session
                .get(key)
                .copied()
                .map(describe_removed_account)
                .or_else(|| policy_problem.clone())
            {
                sessions_by_problem.entry(problem).or_default().push(key.to_string());
            }
        }
    }
    diagnostics.extend(sessions_by_problem.into_iter().take(MAX_LISTED).map(|((cause, fix), sessions)| {
        let text =
            format!("{} cannot continue: {}. {cause}", format_count(sessions.len(), "session"), format_list(&sessions));
        Diagnostic::warning("stale bindings", text, fix)
    }));
    diagnostics
}

/// Why a session's next message would not run, and the fix.
type Problem = (String, String);

fn describe_removed_account(account: &AccountId) -> Problem {
    let cause = format!("The account {} is no longer configured.", text::format_inline_code(account.as_str()));
    let or_close = "close the session with `threadbound close SESSION`";
    (cause, format!("Restore it under `channels.{}`, or {or_close}.", account.platform()))
}

fn find_policy_problem(context: &CheckContext, spec: &SessionSpec) -> Option<Problem> {
    // Workspace roots do not apply to a session without an account.
    let account = spec.account.clone().filter(|_| !context.has_unknown_root());
    let error = context.settings.check_session(&SessionSpec { account, ..spec.clone() }).err()?;
    Some((error.cause, error.fix))
}

fn describe_parked(parked: &[ParkedGroup], to_diagnostic: impl Fn(String) -> Diagnostic) -> Vec<Diagnostic> {
    let listed = parked.iter().take(MAX_LISTED).map(|ParkedGroup { conversation, session, reason, count }| {
        let session_clause = session.as_ref().map(|session| format!(" of session `{session}`")).unwrap_or_default();
        let (to, reason) =
            (format!("`{}:{}`", conversation.account, conversation.conversation_id), text::truncate(reason, 300));
        format!(
            "{}{session_clause} could not be delivered to {to}: {}",
            format_count(*count, "message"),
            text::format_inline_code(&reason)
        )
    });
    let remaining_count: usize = parked.iter().skip(MAX_LISTED).map(|parked| parked.count).sum();
    listed
        .chain(
            (remaining_count > 0)
                .then(|| format!("{} could not be delivered either.", format_count(remaining_count, "older message"))),
        )
        .map(to_diagnostic)
        .collect()
}

fn format_list(names: &[String]) -> String {
    let listed = names.iter().take(MAX_LISTED).map(|name| text::format_inline_code(name));
    let remaining_count = names
        .len()
        .checked_sub(MAX_LISTED)
        .filter(|remaining_count| *remaining_count > 0)
        .map(|remaining_count| format!("and {remaining_count} more"));
    listed.chain(remaining_count).collect::<Vec<_>>().join(", ")
}
