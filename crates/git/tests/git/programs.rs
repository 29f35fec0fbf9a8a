//! No program that a repository's config names runs as the gateway.

use crate::fixture::{ADD_SUBMODULE, Fixture};

/// `~/program` logs its arguments to `~/calls`. `~/programs.config` names it wherever git accepts a program.
const CREATE_PROGRAMS: &str = r#"
    printf '#!/bin/sh\necho "$0 $*" >> "$HOME/calls"\n' > ~/program; chmod +x ~/program; touch ~/calls; mkdir ~/hooks
    for hook in reference-transaction post-index-change post-checkout; do cp ~/program ~/hooks/$hook; done
    set_config() { git config --file ~/programs.config "$@"; }
    for key in core.fsmonitor core.pager core.alternateRefsCommand filter.x.clean filter.x.smudge filter.y.process \
        diff.x.textconv diff.x.command diff.external hook.x.command
    do set_config $key "$HOME/program $key"; done
    set_config gpg.program ~/program; set_config log.showSignature true; set_config core.hooksPath ~/hooks
    set_config hook.x.event reference-transaction; set_config filter.x.required true
    printf '* filter=x diff=x\nsrc/* filter=y\n' > .gitattributes; git add .; git commit -qm attributes
    signed=$({ git cat-file commit HEAD | sed '/^$/,$d'
        printf 'gpgsig -----BEGIN PGP SIGNATURE-----\n -----END PGP SIGNATURE-----\n\nsigned\n'
    } | git hash-object -t commit -w --stdin); git reset -q $signed"#;

#[tokio::test]
async fn no_program_runs_from_any_source_of_repository_config() {
    for include_config in [
        "cat ~/programs.config >> .git/config; mkdir -p .git/hooks; cp ~/hooks/* .git/hooks",
        "git config include.path ~/programs.config",
        "git config 'includeIf.onbranch:threadbound/**.path' ~/programs.config",
        "git config 'includeIf.gitdir:**/worktrees/**.path' ~/programs.config",
        "git config extensions.worktreeConfig true; cp ~/programs.config .git/config.worktree",
    ] {
        let fixture = Fixture::new();
        fixture.run(CREATE_PROGRAMS);
        fixture.run(include_config);
        let fixture = fixture.enter_worktree().await;
        let changes = fixture.run_fast_turn("echo more >> b; echo more >> src/a").await;
        assert!(fixture.get_patch(&changes).await.contains(" two\n+more"), "{include_config}");
        fixture.undo(&changes).await;
        assert_eq!(fixture.close().await.branches, [], "{include_config}");
        assert_eq!(fixture.run_in(&fixture.home, "cat calls"), "", "{include_config}");
    }
}

#[tokio::test]
async fn no_program_runs_from_the_config_of_a_submodule_or_a_nested_repository() {
    let fixture = Fixture::new().enter_worktree().await;
    fixture.run(&format!(
        "{ADD_SUBMODULE}; git init -q inner; echo x > inner/x; git -C inner add .; (cd inner; {CREATE_PROGRAMS})"
    ));
    fixture.run("cp inner/.gitattributes sub; for path in sub inner; do git -C $path config include.path ~/programs.config; done");
    fixture.undo(&fixture.run_turn("echo more >> b; touch sub/code inner/x").await).await;
    assert!(fixture.close().await.is_directory_kept);
    assert_eq!(fixture.run("cat ~/calls"), "");
}

#[tokio::test]
async fn the_operators_filter_runs_without_the_repositorys_config() {
    let fixture = Fixture::new();
    fixture.run(
        "echo 'b filter=x' > .gitattributes; git add .; git commit -qm attributes
        git config --global filter.x.smudge 'tr a-z A-Z; git config x.program || true'
        git config filter.x.smudge false; git config x.program named-by-the-repository",
    );
    assert_eq!(fixture.enter_worktree().await.run("cat b"), "TWO\n");
}

#[tokio::test]
async fn git_receives_none_of_the_gateways_secrets() {
    let fixture = Fixture::new();
    fixture.run(
        r#"real=$(command -v git); mkdir ~/bin
        printf '#!/bin/sh\nenv >> "$HOME/environment"\nexec %s "$@"\n' "$real" > ~/bin/git; chmod +x ~/bin/git"#,
    );
    fixture.start_turn().await;
    let environment = fixture.run("cat ~/environment");
    assert!(environment.contains("GIT_INDEX_FILE") && !environment.contains("a secret"));
}
