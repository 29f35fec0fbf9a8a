set -eu
cd "$THREADBOUND_WORKTREE"
if [ "$(git symbolic-ref --quiet HEAD || true)" != "refs/heads/$THREADBOUND_BRANCH" ]; then
    echo "The worktree is not on its branch $THREADBOUND_BRANCH. Finish any rebase, and check out that branch."
    exit 1
fi
# A merge whose conflicts were resolved in the files is concluded by this commit.
is_merging=$(git rev-parse --quiet --verify MERGE_HEAD || true)
if [ -n "$is_merging$(git ls-files --unmerged)" ]; then
    conflicts=$(git --no-pager diff --name-only '-G^(<<<<<<<|>>>>>>>) ' HEAD --)
    if [ -n "$conflicts" ]; then
        printf 'These files have conflict markers:\n%s\n' "$conflicts"
        exit 1
    fi
fi
git add --all
if [ -z "$is_merging" ] && git diff --cached --quiet; then
    exit 0
fi
if [ -z "$THREADBOUND_PREFERS_GIT_CONFIG" ] || ! git config user.email >/dev/null; then
    export GIT_AUTHOR_NAME="$THREADBOUND_AUTHOR_NAME" GIT_AUTHOR_EMAIL="$THREADBOUND_AUTHOR_EMAIL"
    export GIT_COMMITTER_NAME="$THREADBOUND_AUTHOR_NAME" GIT_COMMITTER_EMAIL="$THREADBOUND_AUTHOR_EMAIL"
fi
# The sandbox hides signing keys, and the author is not their owner.
git -c gc.auto=0 -c maintenance.auto=false commit --quiet --no-gpg-sign --message "$THREADBOUND_SUBJECT"
