//! Detects that a branch was moved from outside its checkout. Git logs each move from within a checkout in the reflog of
//! that checkout's `HEAD`, which no other worktree's agent can write.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use threadbound_core::text;

const TAIL_BYTES: u64 = 8 << 10;
const MAX_PACKED_REFS_BYTES: u64 = 64 << 20;
/// Git writes the reflog just before the ref, so a mismatch counts only if it lasts this long.
const RECHECK_DELAY: Duration = Duration::from_millis(50);
const SHORT_ID_LENGTH: usize = 12;

/// The commit of each checked-out branch, or `None` if its ref is missing.
pub(super) type Tips = BTreeMap<String, Option<String>>;

#[derive(PartialEq)]
struct Branch {
    name: String,
    tip: Option<String>,
    /// Where its own checkout last left it.
    logged_tip: String,
}

pub(super) fn read_tips(repository: &Path) -> Tips {
    list_branches(repository).into_iter().map(|branch| (branch.name, branch.tip)).collect()
}

/// Updates `tips`, and returns one notice for each branch that was moved from outside its checkout.
pub(super) fn audit_branches(repository: &Path, tips: &mut Tips) -> Vec<String> {
    let (mut moved, previous) = (list_branches(repository), std::mem::take(tips));
    tips.extend(moved.iter().map(|branch| (branch.name.clone(), branch.tip.clone())));
    moved.retain(|Branch { name, tip, logged_tip }| {
        tip.as_ref() != Some(logged_tip) && *tip != previous.get(name).cloned().flatten()
    });
    if !moved.is_empty() {
        std::thread::sleep(RECHECK_DELAY);
        let current = list_branches(repository);
        moved.retain(|branch| current.contains(branch));
    }
    moved.iter().map(format_notice).collect()
}

fn format_notice(Branch { name, tip, logged_tip }: &Branch) -> String {
    let change = tip.as_ref().map_or_else(|| "deleted".into(), |tip| format!("moved to `{}`", &tip[..SHORT_ID_LENGTH]));
    format!(
        "The branch {} was {change} from outside the checkout that uses it, possibly by an agent. To restore it, run \
         `git reset --soft {}` in that checkout.",
        text::format_inline_code(&text::truncate(name, 100)),
        &logged_tip[..SHORT_ID_LENGTH]
    )
}

fn list_branches(repository: &Path) -> Vec<Branch> {
    // With this ref storage, neither refs nor reflogs are plain files.
    if repository.join("reftable/tables.list").exists() {
        return Vec::new();
    }
    let worktrees = fs::read_dir(repository.join("worktrees")).into_iter().flatten().flatten();
    let read_branch = |git_directory: &Path| {
        let name = read_last_line(&git_directory.join("HEAD"))?.strip_prefix("ref: refs/heads/")?.to_owned();
        let log_entry = read_last_line(&git_directory.join("logs/HEAD")).filter(|_| !name.contains(".."))?;
        let logged_tip = parse_object_id(log_entry.split(' ').nth(1)?)?;
        Some(Branch { tip: read_tip(repository, &format!("refs/heads/{name}")), name, logged_tip })
    };
    worktrees.filter_map(|entry| read_branch(&entry.path())).chain(read_branch(repository)).collect()
}

fn read_tip(repository: &Path, reference: &str) -> Option<String> {
    if let Some(line) = read_last_line(&repository.join(reference)) {
        return parse_object_id(&line);
    }
    let packed_refs = BufReader::new(open_regular_file(&repository.join("packed-refs"))?.take(MAX_PACKED_REFS_BYTES));
    let suffix = format!(" {reference}");
    let line = packed_refs.split(b'\n').map_while(Result::ok).find(|line| line.ends_with(suffix.as_bytes()))?;
    parse_object_id(String::from_utf8_lossy(&line).split(' ').next()?)
}

fn parse_object_id(text: &str) -> Option<String> {
    let is_valid = matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_valid && text.bytes().any(|byte| byte != b'0')).then(|| text.to_owned())
}

fn read_last_line(path: &Path) -> Option<String> {
    let (mut file, mut bytes) = (open_regular_file(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes).ok()?;
    String::from_utf8_lossy(&bytes).lines().last().map(str::to_owned)
}

/// An agent may have replaced the file with a named pipe or a symlink.
pub(super) fn open_regular_file(path: &Path) -> Option<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}
