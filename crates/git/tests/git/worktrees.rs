use std::path::Path;

use threadbound_core::workspace::changes::WorktreeCleanup;
use threadbound_git::{CreateOptions, PlanOptions};

use crate::fixture::{ADD_SUBMODULE, Fixture, SESSION_NAME};

const COMMIT: &str = "echo x >> b; git commit -qam work";

#[tokio::test]
async fn two_sessions_edit_one_file_independently() {
    let fixture = Fixture::new();
    let parent = fixture.home.join("trees");
    let (first, cwd) = fixture
        .git
        .plan_worktree(&fixture.checkout.join("src"), &parent, SESSION_NAME, PlanOptions::default())
        .await
        .unwrap();
    assert_eq!((Path::new(&cwd), &*first.branch), (&*parent.join("shop-0123456789ab/src"), "threadbound/0123456789ab"));
    assert!(!parent.exists());
    let second = fixture.plan_worktree("ba9876543210").await;
    fixture.git.create_worktree(&fixture.session, &first, CreateOptions::default()).await.unwrap();
    fixture.git.create_worktree(&"ba9876543210".into(), &second, CreateOptions::default()).await.unwrap();
    fixture.run_in(&cwd, "echo first > a");
    fixture.run_in(&second.path, "echo second > src/a");
    fixture.git.create_worktree(&fixture.session, &first, CreateOptions::default()).await.unwrap();
    assert_eq!(fixture.run("cat src/a ../trees/*/src/a"), "one\nfirst\nsecond\n");
}

#[tokio::test]
async fn a_worktree_follows_the_repositorys_checkout_settings() {
    for (setup, check, expected) in [
        ("git config core.autocrlf true", "cat b", "two\r\n"),
        ("echo 'b text eol=crlf' > .git/info/attributes", "cat b", "two\r\n"),
        ("mkdir far; echo x > far/x; git add far; git commit -qm far; git sparse-checkout set src", "ls", "b\nsrc\n"),
        ("git config --global core.splitIndex true", "git update-index --split-index; ls", "b\nsrc\n"),
    ] {
        let fixture = Fixture::new();
        fixture.run(setup);
        let fixture = fixture.enter_worktree().await;
        assert_eq!(fixture.run(&format!("{check}; git status --porcelain")), expected, "{setup}");
        assert_eq!(fixture.close().await, WorktreeCleanup::default(), "{setup}");
    }
}

#[tokio::test]
async fn a_worktree_that_was_half_created_or_half_removed_is_completed() {
    let fixture = Fixture::new();
    let worktree = fixture.plan_worktree(SESSION_NAME).await;
    let (path, git_directory) = (&worktree.path, ".git/worktrees/shop-0123456789ab");
    for corruption_script in [
        format!("mkdir -p .git/refs/heads/threadbound {path}; touch .git/refs/heads/{}.lock", worktree.branch),
        format!("mv {git_directory}/index {git_directory}/index.lock; rm {path}/b"),
        format!("echo initializing > {git_directory}/locked; : > {git_directory}/commondir"),
        format!("rm -r {path}"),
    ] {
        fixture.run(&corruption_script);
        fixture.git.create_worktree(&fixture.session, &worktree, CreateOptions::default()).await.unwrap();
        assert_eq!(fixture.run_in(path, "git status --porcelain; cat b"), "two\n", "{corruption_script}");
    }
    fixture.run(&format!("rm {path}/b; mv {path} {path}.removing"));
    for _ in 0..2 {
        assert_eq!(fixture.git.clean_up_worktree(&fixture.session, &worktree).await, Ok(WorktreeCleanup::default()));
    }
    assert_eq!(fixture.run("ls ../trees; git branch; test ! -e .git/worktrees"), "* main\n");
}

/// `own` stands for the session's branch, and `recovered` for a branch that the cleanup created.
#[tokio::test]
async fn cleanup_removes_only_what_holds_no_work_and_names_every_branch_that_does() {
    let session_branch = format!("threadbound/{SESSION_NAME}");
    for (work, uncommitted_count, is_directory_kept, expected_branches) in [
        ("true", 0, false, ""),
        ("echo x > b; echo x > c", 2, true, "own:0"),
        ("echo x > .env", 1, true, "own:0"),
        ("git update-index --assume-unchanged b; echo x > b", 1, true, "own:0"),
        (COMMIT, 0, false, "own:1"),
        (&format!("{COMMIT}; git -C ~/shop merge -q {session_branch}"), 0, false, ""),
        (&format!("{COMMIT}; git branch threadbound/other"), 0, false, "own:1"),
        (&format!("git checkout -q --detach; {COMMIT}"), 0, false, "recovered:1"),
        (&format!("git checkout -q --detach; {COMMIT}; {COMMIT}; git checkout -q -"), 0, false, "recovered:2"),
        (&format!("{COMMIT}; git reset -q --hard HEAD~"), 0, false, "recovered:1"),
        (&format!("{COMMIT}; git branch threadbound/other; git reset -q --hard HEAD~"), 0, false, "recovered:1"),
        (&format!("git checkout -qb fix; {COMMIT}"), 0, false, "fix:1"),
        (&format!("git checkout -qb fix; {COMMIT}; git checkout -q -"), 0, false, "fix:1"),
        (&format!("git checkout -qb fix; {COMMIT}; git checkout -q -; git branch -qD fix"), 0, false, "recovered:1"),
        (&format!("{COMMIT}; git branch -m renamed"), 0, false, "renamed:1"),
        (&format!("git config core.logAllRefUpdates false; git checkout -qb fix; {COMMIT}"), 0, false, "fix:1"),
        (&format!("git checkout -q --detach; {COMMIT}; rm -r $PWD"), 0, false, "recovered:1"),
        (&format!("{COMMIT}; ! git rebase --exec false main"), 0, true, "own:1"),
        (&format!("git checkout -q --detach; git -C ~/shop checkout -q {session_branch}"), 0, false, "own:0"),
        ("git switch -q --orphan new", 3, true, "own:0"),
        ("git worktree lock .", 0, true, "own:0"),
        ("rm .git", 0, true, "own:0"),
        (ADD_SUBMODULE, 1, true, "own:1"),
    ] {
        let fixture = Fixture::new().enter_worktree().await;
        fixture.run(work);
        let cleanup = fixture.close().await;
        assert_eq!(fixture.close().await, cleanup, "{work}");
        let existing_branches = fixture.run_in(&fixture.repository, "git for-each-ref --format='%(refname:short)'");
        let branches = cleanup.branches.iter().map(|branch| {
            assert!(existing_branches.lines().any(|name| name == branch.name), "{work}");
            let alias =
                branch.name.strip_prefix(&session_branch).map(|suffix| suffix.split('-').nth(1).unwrap_or("own"));
            format!("{}:{}", alias.unwrap_or(&branch.name), branch.unmerged_count)
        });
        assert_eq!(branches.collect::<Vec<_>>().join(" "), expected_branches, "{work}");
        assert_eq!(
            (cleanup.uncommitted_count, cleanup.is_directory_kept),
            (uncommitted_count, is_directory_kept),
            "{work}"
        );
        assert_eq!(fixture.checkout.exists(), is_directory_kept, "{work}");
        assert_eq!(
            existing_branches.lines().any(|name| name == session_branch),
            expected_branches.contains("own"),
            "{work}"
        );
    }
}

#[tokio::test]
async fn cleanup_names_the_worktrees_stashes_and_not_the_users() {
    let fixture = Fixture::new().enter_worktree().await;
    fixture.run("echo agent > b; git stash -q; cd ~/shop; echo user > b; git stash -q");
    assert_eq!(fixture.close().await.stashes.names, ["stash@{1}"]);
    assert_eq!(fixture.run_in(&fixture.repository, "git show stash@{1}:b"), "agent\n");
}

#[tokio::test]
async fn cleanup_keeps_and_names_unpushed_commits_in_submodules_and_nested_repositories() {
    let commit = "git commit -q --allow-empty -m work";
    for (work, expected_path, expected_tip) in [
        (format!("cd sub; git checkout -qb fix; {commit}"), "modules/sub", "fix"),
        (format!("(cd sub; git checkout -qb fix; {commit}); git submodule -q deinit -f sub"), "modules/sub", "fix"),
        (format!("cd sub; {commit}; git tag -m work work; git reset -q HEAD~"), "modules/sub", ""),
        (format!("git init -qb topic .env/inner; cd .env/inner; {commit}"), ".env/inner", "topic"),
    ] {
        let fixture = Fixture::new();
        fixture.run(ADD_SUBMODULE);
        let fixture = fixture.enter_worktree().await;
        fixture.run(&work);
        let cleanup = fixture.close().await;
        let [repository] = &cleanup.repositories[..] else { panic!("{work}: {cleanup:?}") };
        assert!(cleanup.is_directory_kept && repository.path.ends_with(expected_path), "{work}: {cleanup:?}");
        let tip = &repository.tips.names[0];
        assert!(repository.unpushed_count == 1 && tip.contains(expected_tip), "{work}: {cleanup:?}");
        assert_eq!(fixture.run_in(&repository.path, &format!("git log -1 --format=%s {tip} --")), "work\n");
    }
}

#[tokio::test]
async fn a_worktree_needs_a_repository_a_commit_and_a_committed_directory() {
    let fixture = Fixture::new();
    fixture.run("git init -q ../empty; mkdir new");
    for (cwd, cause) in
        [("", "not in a git repository"), ("empty", "has no commit"), ("shop/new", "is not in the HEAD commit")]
    {
        let error = fixture
            .git
            .plan_worktree(&fixture.home.join(cwd), &fixture.home, SESSION_NAME, PlanOptions::default())
            .await
            .unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
    }
}
