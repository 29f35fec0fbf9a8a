//! Commits from inside the sandbox, and the git metadata that stays out of reach.

use std::fs;
use std::os::unix::fs::symlink;

use crate::fixture::{SandboxFixture, for_each_path, write_file};
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::{create_repository, get_worktree, run_git};

pub(crate) fn worktree_session_commits_and_cannot_alter_other_checkouts(fixture: SandboxFixture) {
    let repository = fixture.workspace();
    create_repository(&repository);
    write_file(&repository.join(".env"), "dummy\n");
    fixture.start_gateway();
    let (thread, other_thread) = (fixture.spawn_ready_session("--worktree"), fixture.spawn_ready_session("--worktree"));
    let (other_worktree, git_directory) = (get_worktree(&fixture, other_thread).0, repository.join(".git"));
    fixture.assert_script_succeeds(thread, "echo second >> app.txt\ngit commit -qam Second");
    assert_eq!(run_git(&repository, &format!("log -1 --format=%s {}", get_worktree(&fixture, thread).1)), "Second");

    let other_metadata = git_directory.join("worktrees").join(other_worktree.file_name().unwrap());
    let hidden = [other_worktree.join("app.txt"), other_worktree.join(".git"), repository.join(".env")];
    let mut protected = ["config", "hooks/pre-commit", "HEAD", "index"].map(|name| git_directory.join(name)).to_vec();
    protected.extend([other_metadata.join("HEAD"), other_metadata.join("index")]);
    fixture.assert_all_fail(thread, &[for_each_path("cat {}", &hidden), for_each_path(": >> {}", &protected)].concat());
    fixture.run_script(thread, &format!("echo /tmp > {}/commondir\ngit worktree prune", git_directory.display()));
    assert!(!git_directory.join("commondir").exists() && other_metadata.join("HEAD").exists());
}

pub(crate) fn worktree_session_rebases_and_cannot_repack_refs(fixture: SandboxFixture) {
    let repository = fixture.workspace();
    create_repository(&repository);
    fixture.start_gateway();
    let thread = fixture.spawn_ready_session("--worktree");
    run_git(&repository, "commit -q --allow-empty -m Upstream");
    run_git(&repository, "pack-refs --all");
    let script = "echo second >> app.txt && git commit -qam Second && git rebase -q main && git log --format=%s";
    assert_eq!(fixture.run_script(thread, script), "Second\nUpstream\nFirst");
    fixture.assert_all_fail(thread, &["git pack-refs --all".into(), "git config a.b c".into()]);
    assert_eq!(run_git(&repository, &format!("log -1 --format=%s {}", get_worktree(&fixture, thread).1)), "Second");
}

pub(crate) fn plain_checkout_session_commits_with_the_global_identity(fixture: SandboxFixture) {
    run_git(&fixture.workspace(), "init -q");
    write_file(&fixture.home().join(".gitconfig"), "[include]\npath = identity\n[commit]\ngpgsign = true\n");
    write_file(&fixture.home().join("identity"), "[user]\nname = Global Name\nemail = global@example.org\n");
    let thread = fixture.start_with_session();
    assert_eq!(fixture.run_script(thread, "echo a > a && git add a && git commit -qm First"), "");
    assert_eq!(run_git(&fixture.workspace(), "log --format=%an"), "Global Name");
}

pub(crate) fn files_that_run_unconfined_are_read_only(fixture: SandboxFixture) {
    let repository = fixture.workspace();
    create_repository(&repository);
    write_file(&repository.join(".claude/settings.json"), "{}\n");
    fixture.start_gateway();
    let (worktree_thread, thread) = (fixture.spawn_ready_session("--worktree"), fixture.spawn_ready_session(""));
    let commands = "echo >> .git/config; echo > .git/hooks/pre-commit; git config core.fsmonitor x; mv .git moved; \
        mv .git/hooks .git/moved; rm .git/config; rm .git/worktrees/*/HEAD; echo >> .claude/settings.json; mv .claude moved; \
        umount .git/hooks; unshare -rm umount .git/hooks";
    fixture.assert_all_fail(thread, &commands.split("; ").map(str::to_owned).collect::<Vec<_>>());
    let commands = ["echo >> .git", "rm .git", "echo >> $(git rev-parse --git-dir)/commondir"];
    fixture.assert_all_fail(worktree_thread, &commands.map(str::to_owned));
}

pub(crate) fn planted_links_and_programs_have_no_effect_outside(mut fixture: SandboxFixture) {
    let (workspace, secret) = (fixture.workspace(), fixture.home().join("private/key"));
    write_file(&secret, "dummy\n");
    create_repository(&fixture.home().join("repository"));
    run_git(&fixture.home().join("repository"), "worktree add -q ../theirs");
    let git_directory = fixture.home().join("repository/.git/worktrees/theirs");
    fixture.set_env("PATH", format!("{0}/linked:{0}/bin:/usr/bin:/bin", workspace.display()));
    let thread = fixture.start_with_session();
    symlink(&secret, workspace.join("link")).unwrap();
    let plant = "mkdir bin sub\ncp /bin/false bin/bwrap\nln -s ~/private/key bin/key\nln -s ~/private linked";
    fixture.assert_script_succeeds(thread, &format!("{plant}\necho 'gitdir: {}' > sub/.git", git_directory.display()));

    let thread = fixture.spawn_ready_session("--cwd sub");
    let paths = [secret, workspace.join("link"), workspace.join("linked/key"), git_directory.join("HEAD")];
    fixture.assert_all_fail(thread, &for_each_path("cat {}", &paths));
}

pub(crate) fn gateway_does_not_follow_a_rewritten_git_file(fixture: SandboxFixture) {
    let other_repository = fixture.home().join("repository");
    create_repository(&fixture.workspace());
    create_repository(&other_repository);
    fixture.start_gateway();
    let thread = fixture.spawn_ready_session("--worktree");
    fixture.assert_script_succeeds(thread, &format!("echo 'gitdir: {}/.git' > .git", other_repository.display()));
    fixture.send_and_expect(thread, "/acp diff", "belongs to another checkout");
    assert!(fs::read_to_string(get_worktree(&fixture, thread).0.join("app.txt")).is_ok());
}

pub(crate) fn writes_that_no_mechanism_denies_are_reported_once(fixture: SandboxFixture) {
    let repository = fixture.workspace();
    create_repository(&repository);
    fixture.start_gateway();
    let (thread, other_thread) = (fixture.spawn_ready_session("--worktree"), fixture.spawn_ready_session("--worktree"));
    let branch = get_worktree(&fixture, other_thread).1;
    fixture.assert_script_succeeds(other_thread, "git commit -q --allow-empty -m Theirs");
    let tip = run_git(&repository, &format!("rev-parse --short=12 {branch}"));

    let script = format!("git commit -q --allow-empty -m Own\ngit update-ref refs/heads/{branch} HEAD");
    fixture.assert_script_succeeds(thread, &script);
    let notice = fixture.wait_for_bot_text(thread, "from outside the checkout").content;
    assert!(notice.contains(&branch) && notice.contains(&format!("git reset --soft {tip}")), "{notice}");

    let plain_thread = fixture.spawn_ready_session("");
    let script = "mkdir .claude\necho {} > .claude/settings.json\necho . > .git/commondir";
    fixture.assert_script_succeeds(plain_thread, script);
    fixture.wait_for_bot_text(plain_thread, "settings.json` was created");
    fixture.wait_for_bot_text(plain_thread, "commondir.quarantined");
    assert!(!repository.join(".git/commondir").exists());

    for (thread, expected_count) in [(thread, 1), (plain_thread, 2)] {
        fixture.assert_session_responds(thread);
        fixture.send_and_expect(thread, "/acp close", "is closed");
        fixture.wait_until_idle();
        assert_eq!(fixture.count_occurrences(thread, "ℹ️"), expected_count, "{:#?}", fixture.bot_message_texts(thread));
    }
}
