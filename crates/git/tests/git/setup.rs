//! A worktree's base, branch, copied files, submodules and filters, and what counts as work afterwards.

use std::path::Path;

use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::{Worktree, WorktreeCleanup};
use threadbound_core::workspace::setup::{CommandOutcome, CreatedWorktree};
use threadbound_core::workspace::source::WorktreeSource;
use threadbound_git::{CreateOptions, PlanOptions, SetupPlan};

use crate::fixture::{ADD_SUBMODULE, Fixture, SESSION_NAME};

/// The remote's `main` is one commit ahead, and the checkout is on a branch with unfinished work.
const ADD_REMOTE: &str = "git clone -q --bare . ~/remote; git remote add origin ~/remote; git fetch -q origin
    git clone -q ~/remote ~/other; (cd ~/other; echo remote > b; git commit -qam remote; git push -q; git tag v1; git push -q --tags)
    git checkout -qb unfinished; echo unfinished > b; git commit -qam unfinished";
const PUSH_AGAIN: &str = "cd ~/other; echo newer > b; git commit -qam newer; git push -q";

impl Fixture {
    async fn create(&mut self, plan: PlanOptions, options: CreateOptions) -> Result<CreatedWorktree, UserError> {
        let (worktree, _) =
            self.git.plan_worktree(&self.repository, &self.home.join("trees"), SESSION_NAME, plan).await?;
        let created = self.git.create_worktree(&self.session, &worktree, options).await?;
        (self.checkout, self.worktree) = (worktree.path.into(), Some(created.worktree.clone()));
        Ok(created)
    }

    async fn create_default(&mut self) -> CreatedWorktree {
        self.create(PlanOptions::default(), CreateOptions::default()).await.unwrap()
    }

    /// Runs `script` as the setup command.
    async fn set_up(&mut self, script: &str) {
        let created = self.create(PlanOptions::default(), build_setup_options(false)).await.unwrap();
        assert!(created.needs_setup);
        self.run(script);
        self.git.finish_setup(&self.session, CommandOutcome::default()).await.unwrap();
    }
}

fn create_fixture(script: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.run(script);
    fixture
}

fn build_plan(base: &str, branch: &str) -> PlanOptions {
    let [base, branch] = [base, branch].map(|name| (!name.is_empty()).then(|| name.to_owned()));
    PlanOptions { base, branch, ..PlanOptions::default() }
}

fn build_setup_options(is_warm: bool) -> CreateOptions {
    CreateOptions {
        copy_patterns: vec![".env".into()],
        setup_command: Some("setup".into()),
        is_warm,
        ..Default::default()
    }
}

fn join_causes(created: &CreatedWorktree) -> String {
    created.warnings.iter().map(|warning| warning.cause.as_str()).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn branch_starts_from_the_fetched_base_or_the_named_revision() {
    for (base, branch, expected_content) in [
        ("", "", "remote\n"),
        ("origin/main", "fix/login", "remote\n"),
        ("v1", "", "remote\n"),
        ("HEAD", "", "unfinished\n"),
        ("main", "", "two\n"),
        ("", "main", "two\n"),
        ("", "topic", "topic\n"),
    ] {
        let mut fixture = create_fixture(ADD_REMOTE);
        fixture
            .run("cd ~/other; git checkout -qb topic; echo topic > b; git commit -qam topic; git push -q origin topic");
        let created = fixture.create(build_plan(base, branch), CreateOptions::default()).await.unwrap();
        assert_eq!((&*fixture.run("cat b"), &*join_causes(&created)), (expected_content, ""), "{base} {branch}");
        let kept_branches: Vec<_> = fixture.close().await.branches.into_iter().map(|branch| branch.name).collect();
        assert_eq!(kept_branches.concat(), branch, "only a named branch outlasts a session without work");
    }
}

#[tokio::test]
async fn unusable_base_or_branch_is_rejected_with_its_cause() {
    for (script, base, branch, expected_cause) in [
        ("true", "missing", "", "is not a branch, a tag or a commit"),
        (ADD_REMOTE, "origin/missing", "", "The remote has no `origin/missing`"),
        ("true", "", "main", "is checked out in"),
        ("git branch old", "HEAD", "old", "already exists"),
        ("git remote add origin ~/gone", "origin/main", "", "Cannot fetch from the remote `origin`"),
    ] {
        let error =
            create_fixture(script).create(build_plan(base, branch), CreateOptions::default()).await.unwrap_err();
        assert!(error.cause.contains(expected_cause), "{error}");
    }
}

#[tokio::test]
async fn unreachable_remote_gives_one_warning_and_runs_no_program_of_the_repository() {
    let mut fixture = create_fixture(ADD_REMOTE);
    fixture.run(
        "git remote set-head origin main; git config remote.origin.uploadpack 'touch ~/ran; false'; mv ~/remote ~/gone",
    );
    let created = fixture.create_default().await;
    let expected = "Cannot fetch from the remote `origin`. The worktree starts from the last fetched `origin/main`, which \
        may be out of date.";
    assert_eq!((&*join_causes(&created), &*fixture.run("test ! -e ~/ran; cat b")), (expected, "two\n"));
}

#[tokio::test]
async fn project_url_is_cloned_by_its_first_worktree() {
    let mut fixture = create_fixture(ADD_REMOTE);
    fixture.repository = fixture.home.join("clones/shop");
    for url in ["/earlier/url".into(), fixture.home.join("remote").display().to_string()] {
        fixture.git.initialize_clone(&fixture.repository, &url).await.unwrap();
    }
    let created = fixture.create_default().await;
    assert_eq!(
        (created.worktree.source.format_base().unwrap(), fixture.run("cat b")),
        ("origin/main".into(), "remote\n".into())
    );
    assert_eq!(fixture.close().await, WorktreeCleanup::default());
}

#[tokio::test]
async fn branch_is_named_from_the_task_even_beside_a_branch_called_threadbound() {
    for (script, expected_prefix) in [("true", "threadbound"), ("git branch threadbound", "threadbound-session")] {
        let mut fixture = create_fixture(script);
        let plan = PlanOptions { topic: "Fix the cart!".into(), ..PlanOptions::default() };
        fixture.create(plan, CreateOptions::default()).await.unwrap();
        assert_eq!(fixture.run("git branch --show-current"), format!("{expected_prefix}/fix-the-cart-012345\n"));
        assert_eq!(fixture.close().await, WorktreeCleanup::default());
    }
}

#[tokio::test]
async fn only_ignored_regular_files_are_copied_and_none_for_a_fork() {
    let script = "printf '.env\\n*.key\\nnode_modules\\nsrc/a\\n' > .gitignore; git commit -qam ignore
        mkdir -p secrets node_modules/x; echo 1 > .env; chmod 600 .env; echo 2 > secrets/a.key; echo 3 > node_modules/x/.env
        echo 4 > notes; echo 5 > src/a; ln -s ~/.gitconfig link.key; printf '# keys\\r\\n*.key\\r\\nnotes\\r\\nsrc/a\\r\\n' > .worktreeinclude";
    let options = CreateOptions { copy_patterns: vec![".env".into()], ..CreateOptions::default() };
    let mut fixture = create_fixture(script);
    let created = fixture.create(PlanOptions::default(), options.clone()).await.unwrap();
    assert!(join_causes(&created).starts_with("Not copied into the worktree: `link.key`, `notes`."), "{created:?}");
    assert_eq!(
        fixture.run("cat .env secrets/a.key src/a; ls -l .env | cut -c1-10; ls"),
        "1\n2\none\n-rw-------\nb\nsecrets\nsrc\n"
    );
    assert_eq!(fixture.close().await, WorktreeCleanup::default());

    let mut fixture =
        create_fixture(&format!("{script}; git clone -q --bare . ~/remote; git remote add origin ~/remote"));
    fixture.run("git push -q origin HEAD~:refs/pull/7/head");
    let source = WorktreeSource { head_ref: Some("refs/pull/7/head".into()), is_untrusted: true, ..Default::default() };
    fixture.create(PlanOptions { source, ..PlanOptions::default() }, options).await.unwrap();
    assert_eq!(fixture.run("git log --format=%s; git status --porcelain --ignored"), "first\n");
}

#[tokio::test]
async fn setups_files_are_not_work_until_they_change() {
    let setup = "mkdir node_modules dist; echo x > node_modules/x; echo x > dist/x; echo lock >> b";
    for (work, expected_count) in [
        ("true", 0),
        ("echo y > node_modules/y; mkdir -p src/__pycache__; echo y > src/__pycache__/y", 0),
        ("echo notes > dist/notes", 1),
        ("echo KEY=1 >> .env", 1),
        ("echo more >> b", 1),
        ("git add b", 1),
    ] {
        let mut fixture = create_fixture(
            "printf 'node_modules\\ndist/\\n__pycache__\\n' >> .gitignore; git commit -qam ignore; echo x > .env",
        );
        fixture.set_up(setup).await;
        fixture.run(work);
        let contents =
            fixture.git.inspect_worktree(&fixture.session, &fixture.checkout, fixture.worktree.clone()).await.unwrap();
        assert!(contents.uncommitted_count == expected_count && contents.size_bytes > 0, "{work}: {contents:?}");
        assert_eq!(
            (fixture.close().await.uncommitted_count, fixture.checkout.exists()),
            (expected_count, expected_count > 0),
            "{work}"
        );
    }
}

#[tokio::test]
async fn submodules_come_from_the_local_copy_or_a_trusted_url() {
    let nest = "git init -q ~/inner; echo inner > ~/inner/code; git -C ~/inner add .; git -C ~/inner commit -qm inner
        (cd ~/library; git submodule -q add ../inner deep; git commit -qm deep); git submodule -q update --remote
        git commit -qam update; git submodule -q update --init --recursive";
    let forget = "git submodule -q deinit --all; rm -rf .git/modules";
    let publish = "git clone -q --bare . ~/remote; git remote add origin ~/remote";
    for (script, expected_content) in [
        ("rm -rf ~/library ~/inner; git config submodule.sub.update '!touch ~/ran'".into(), "library\ninner\n"),
        (format!("{forget}; {publish}"), "library\ninner\n"),
        (forget.to_owned(), ""),
        (format!("{forget}; {publish}; git config --global --unset protocol.file.allow"), ""),
    ] {
        let mut fixture = create_fixture(&format!("{ADD_SUBMODULE}\n{nest}\n{script}"));
        let warnings = join_causes(&fixture.create_default().await);
        let content = fixture.run("test ! -e ~/ran; cat sub/code sub/deep/code 2>/dev/null || true");
        assert_eq!(content, expected_content, "{script}: {warnings}");
        assert_eq!(
            warnings.starts_with("The submodule `sub` is not checked out."),
            content.is_empty(),
            "{script}: {warnings}"
        );
        assert_eq!(fixture.run("git status --porcelain"), "", "{script}");
        assert_eq!(fixture.close().await, WorktreeCleanup::default(), "{script}");
    }
}

#[tokio::test]
async fn hook_in_an_ignored_directory_runs() {
    let mut fixture = create_fixture(
        "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; printf '#!/bin/sh\\necho hook > ~/hook\\n' > .husky/_/pre-commit
        chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_",
    );
    fixture.create_default().await;
    assert_eq!(fixture.run("test ! -e ~/hook; git commit -q --allow-empty -m work; cat ~/hook"), "hook\n");
    assert!(!fixture.close().await.is_directory_kept);
}

#[tokio::test]
async fn repositorys_own_filter_is_left_to_the_sandbox_or_refused() {
    let script = "git config filter.crypt.clean 'tr a-z b-za'; git config filter.crypt.smudge 'tr b-za a-z'
        echo 'secret filter=crypt' > .gitattributes; echo plain > secret; git add .; git commit -qm secret";
    let mut fixture = create_fixture(script);
    let error = fixture.create(PlanOptions::default(), CreateOptions::default()).await.unwrap_err();
    assert!(error.cause.contains("defines the filter `crypt`"), "{error}");

    fixture.create(PlanOptions::default(), CreateOptions { is_sandboxed: true, ..Default::default() }).await.unwrap();
    let SetupPlan::Pending { filter_script, .. } = fixture.git.plan_setup(&fixture.session).await.unwrap() else {
        panic!()
    };
    assert_eq!(fixture.run("cat secret"), "qmbjo\n");
    fixture.run(&filter_script.unwrap());
    fixture.git.finish_setup(&fixture.session, CommandOutcome::default()).await.unwrap();
    assert_eq!(fixture.run("cat secret; touch secret; git add -A; git status --porcelain"), "plain\n");
}

/// The filter stands in for `git-lfs`, which reads the same variables.
#[tokio::test]
async fn lfs_gets_the_proxy_and_a_failed_download_leaves_pointers() {
    let smudge = r#"[ "$GIT_LFS_SKIP_SMUDGE" = 1 ] && exec cat; cat > /dev/null; test ! -e ~/offline && echo "via $HTTPS_PROXY""#;
    let install =
        format!("git config --global filter.lfs.smudge '{smudge}'; git config --global filter.lfs.required true");
    for (script, expected_content, expected_warning) in [
        (install.clone(), "via http://proxy.invalid\n", ""),
        (format!("{install}; touch ~/offline"), "two\n", "they could not be downloaded"),
        ("true".into(), "two\n", "is not set up"),
    ] {
        let mut fixture =
            create_fixture(&format!("echo 'b filter=lfs' > .gitattributes; git add .; git commit -qm lfs; {script}"));
        let warnings = join_causes(&fixture.create_default().await);
        assert_eq!(fixture.run("cat b"), expected_content, "{warnings}");
        assert!(
            warnings.contains(expected_warning) && warnings.is_empty() == expected_warning.is_empty(),
            "{warnings}"
        );
    }
}

#[tokio::test]
async fn sparse_partial_clone_gets_its_files_and_snapshots() {
    let mut fixture = create_fixture(&format!(
        "mkdir far; echo x > far/x; git add .; git commit -qm far; {ADD_REMOTE}
        git -C ~/remote config uploadpack.allowFilter true; git clone -q --filter=blob:none --sparse file://$HOME/remote ~/partial
        git -C ~/partial sparse-checkout set src; {PUSH_AGAIN}"
    ));
    fixture.repository = fixture.home.join("partial");
    fixture.create_default().await;
    assert_eq!(fixture.run("cat b; ls"), "newer\nb\nsrc\n");
    assert!(fixture.get_patch(&fixture.run_turn("echo edit > b").await).await.contains("-newer\n+edit"));
}

#[tokio::test]
async fn repository_of_another_user_is_refused_with_the_fix() {
    let mut fixture = create_fixture(
        r#"real=$(command -v git); mkdir ~/bin
        printf '#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec %s "$@"\n' "$real" > ~/bin/git; chmod +x ~/bin/git"#,
    );
    let error = fixture.create(PlanOptions::default(), CreateOptions::default()).await.unwrap_err();
    assert!(error.cause.contains("another user owns it") && error.fix.contains("`safe.directory`"), "{error}");
}

#[tokio::test]
async fn warm_worktree_is_adopted_only_while_its_inputs_are_current() {
    for (change, expected_content) in
        [("true", "remote\n1\n"), (PUSH_AGAIN, "newer\n1\n"), ("echo 22 > .env", "remote\n22\n")]
    {
        let mut fixture = create_fixture(&format!("{ADD_REMOTE}; echo 1 > .env"));
        fixture.create(PlanOptions::default(), build_setup_options(true)).await.unwrap();
        fixture.run("touch installed");
        fixture.git.finish_setup(&fixture.session, CommandOutcome::default()).await.unwrap();
        fixture.run_in(&fixture.repository, change);

        let plan = PlanOptions { topic: "task".into(), ..PlanOptions::default() };
        let created = fixture.create(plan, build_setup_options(false)).await.unwrap();

        let is_current = change == "true";
        assert_eq!((created.is_adopted, !created.needs_setup), (is_current, is_current), "{change}");
        assert_eq!(
            (fixture.run("cat b .env"), fixture.checkout.join("installed").exists()),
            (expected_content.into(), is_current)
        );
        assert_eq!(fixture.run("git branch --list 'threadbound/*'"), "* threadbound/task-012345\n", "{change}");
        assert_eq!(fixture.git.get_warm_worktree(&fixture.session).await, None);
        assert_eq!(fixture.close().await, WorktreeCleanup::default(), "{change}");
    }
}

#[tokio::test]
async fn base_diff_and_tree_cover_commits_and_files_and_write_no_object() {
    let mut fixture = create_fixture(ADD_REMOTE);
    let worktree = fixture.create_default().await.worktree;
    assert_eq!(fixture.git.get_base_diff(&fixture.session, &worktree).await, Ok(None));
    fixture.run(&format!(
        "echo edit > src/a; git commit -qam edit; ({PUSH_AGAIN}); git pull -q --no-rebase --no-edit origin main
        git fetch -q; echo new > 'new file'; echo x > .env"
    ));
    let objects = fixture.list_refs_and_objects();

    let changes = fixture.git.get_base_diff(&fixture.session, &worktree).await.unwrap().unwrap().changes;
    let tree = fixture.git.get_working_tree(&fixture.session, Path::new(&worktree.path)).await.unwrap();

    assert_eq!((changes.paths, changes.added, changes.removed), (vec!["new file".into(), "src/a".into()], 2, 1));
    assert_eq!(fixture.list_refs_and_objects(), objects);
    assert_eq!(fixture.run("git add -A; git write-tree; git commit -qm new; rm .env").trim(), tree);
    assert!(!fixture.close().await.is_directory_kept);
    assert_eq!(fixture.git.get_base_diff(&fixture.session, &worktree).await.unwrap().unwrap().changes.files, 2);
}

#[tokio::test]
async fn squash_merged_branch_is_removed_and_a_reopened_worktree_is_not_pruned() {
    let mut fixture = Fixture::new();
    let worktree = fixture.create_default().await.worktree;
    let head = fixture.run("echo x > b; git commit -qam work; echo x > notes; git rev-parse HEAD").trim().to_owned();
    assert!(fixture.close().await.is_directory_kept);
    fixture.git.create_worktree(&fixture.session, &worktree, CreateOptions::default()).await.unwrap();
    fixture.run("rm notes");
    assert_eq!(
        fixture.git.prune_worktree(&fixture.session, &fixture.checkout, Some(worktree.clone())).await,
        Ok(false)
    );

    fixture.worktree = Some(Worktree { merged_commit: Some(head), ..worktree });
    assert_eq!(fixture.close().await, WorktreeCleanup::default());
    assert_eq!(fixture.run_in(&fixture.repository, "git branch"), "* main\n");
}

#[tokio::test]
async fn reopened_branch_and_child_of_a_cloned_project_get_its_submodules() {
    let mut fixture = create_fixture(ADD_SUBMODULE);
    let (url, options) =
        (fixture.repository.display().to_string(), CreateOptions { is_managed_clone: true, ..Default::default() });
    fixture.repository = fixture.home.join("clone");
    fixture.git.initialize_clone(&fixture.repository, &url).await.unwrap();
    let worktree = fixture.create(PlanOptions::default(), options.clone()).await.unwrap().worktree;
    fixture.run("git commit -q --allow-empty -m work");

    let (child_key, trees) = ("ba9876543210", fixture.home.join("trees"));
    let (child, _) =
        fixture.git.plan_worktree(&fixture.checkout, &trees, child_key, build_plan("HEAD", "")).await.unwrap();
    fixture.git.create_worktree(&child_key.into(), &child, options.clone()).await.unwrap();
    assert!(!fixture.close().await.is_directory_kept);
    fixture.git.create_worktree(&fixture.session, &worktree, options).await.unwrap();

    assert_eq!(fixture.run("cat ../*/sub/code"), "library\nlibrary\n");
}
