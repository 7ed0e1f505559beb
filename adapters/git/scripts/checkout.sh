# On the host's side: make the empty directory $path a linked worktree on $branch, and report its git directory.
export GIT_DIR="$1"
common=$2 real_common=$3 path=$4 branch=$5 reason=$6
if git show-ref -q --verify "refs/heads/$branch"; then
    set -- "$path" "$branch"
elif git rev-parse -q --verify HEAD >/dev/null; then
    set -- --no-track -b "$branch" "$path" HEAD
else
    echo "the repository has no commit to start from" >&2
    exit 1
fi
git -c worktree.useRelativePaths=false worktree add -q --no-checkout --lock --reason "$reason" "$@"
id=$(sed 's|.*/||' "$path/.git")
printf 'gitdir: %s\n' "$real_common/worktrees/$id" >"$path/.git"
commit=$(git rev-parse "refs/heads/$branch")
# Without the host's configuration, no attribute of a file can make git run a filter.
view "$common" objects
export GIT_WORK_TREE="$path" GIT_INDEX_FILE="$common/worktrees/$id/index"
git read-tree --reset -u "$commit"
echo "id $id"
