# Begins every script. $in holds what the governor handed over; $tmp is this script's own.
set -eu
in=${0%/*}
# Private and empty, which /tmp is not when the workspace lies there.
tmp=/dev/shm
cd "$tmp"
export LC_ALL=C HOME="$tmp" XDG_CONFIG_HOME="$tmp" GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null
export GIT_ALLOW_PROTOCOL=none GIT_NO_REPLACE_OBJECTS=1 GIT_OPTIONAL_LOCKS=0
export GIT_AUTHOR_NAME=govern GIT_AUTHOR_EMAIL=govern@localhost
export GIT_COMMITTER_NAME=govern GIT_COMMITTER_EMAIL=govern@localhost
# With no files to look at, git runs no filter and enters no submodule.
export GIT_WORK_TREE="$in/empty"

git() {
    command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.bare=false \
        -c core.untrackedCache=keep -c core.filesRefLockTimeout=1000 -c gc.auto=0 "$@"
}

# Make $GIT_DIR a git directory with the data of $1 and none of its configuration or hooks.
view() {
    export GIT_DIR="$tmp/view"
    mkdir "$GIT_DIR"
    cp "$in/format" "$GIT_DIR/config"
    echo "ref: refs/no-head" >"$GIT_DIR/HEAD"
    viewed=$1
    shift
    for name; do
        if [ -e "$viewed/$name" ]; then ln -s "$viewed/$name" "$GIT_DIR/"; fi
    done
    mkdir -p "$GIT_DIR/refs" "$GIT_DIR/objects"
}

view_private() {
    view "$1" refs packed-refs objects logs shallow info
    if [ -f "$1/HEAD" ] && head -c 2000 "$1/HEAD" | grep -E '^(ref: refs/.+|[0-9a-f]{40,64})$' >head; then
        cp head "$GIT_DIR/HEAD"
    fi
}

# Report the refs and HEAD, and whether the git directory $1 is in the middle of something.
snapshot() {
    git for-each-ref --format='ref %(objectname) %(refname) %(symref)'
    echo "head $(git symbolic-ref -q HEAD || git rev-parse -q --verify HEAD)"
    for name in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-merge rebase-apply; do
        if [ -e "$1/$name" ]; then echo busy; fi
    done
}

# The commit $1, or the empty tree if there is none.
or_empty() {
    git rev-parse -q --verify "$1" || git hash-object -t tree /dev/null
}

# A checksum of how the index differs from $1, or nothing if it does not.
staged() {
    set -- --cached --ignore-submodules=none "$1" --
    git diff-index "$@" >staged 2>/dev/null || git diff-index "$1" "$2" "$(or_empty "$3")" >staged || return
    if [ -s staged ]; then cksum <staged; fi
}

# Of the ids on stdin, those that this repository has.
present() {
    git cat-file --batch-check='%(objectname)' | sed '/ /d'
}

# Make $tmp/index, from the index at commit $1, for commit $2. What else is staged stays, if that can be done.
carry_index() (
    if [ -f "$GIT_DIR/index" ]; then cp -p "$GIT_DIR/index" index; fi
    export GIT_INDEX_FILE="$tmp/index"
    git read-tree -i -m "$(or_empty "$1")" "$(or_empty "$2")" 2>/dev/null ||
        git read-tree -i --reset "$(or_empty "$2")"
)

# Take git's own lock on the index $1. It appears with its mark, which tells it from git's if this script is killed.
MARK="held by govern"
lock_index() {
    tries=0
    echo "$MARK" >"$1.govern"
    until mv -nT "$1.govern" "$1.lock" 2>/dev/null && [ ! -e "$1.govern" ]; do
        if [ $((tries += 1)) -gt 20 ]; then
            rm -f "$1.govern"
            echo "index.lock exists: another git command is running, or one crashed" >&2
            exit 1
        fi
        sleep 0.1
    done
    locked=$1
    trap 'rm -f "$locked.govern" "$locked.lock"' EXIT
}

# One script at a time works on a git directory, so a marked lock on the index $1 has no holder.
break_own_lock() {
    if [ -e "$1.govern" ] || [ -L "$1.govern" ]; then rm -f "$1.govern"; fi
    if [ -f "$1.lock" ] && read -r mark <"$1.lock" && [ "$mark" = "$MARK" ]; then rm -f "$1.lock"; fi
}

# Make $1 the index. It takes the time of $2, its source: by that git knows which entries are too recent to trust.
commit_index() {
    cp --remove-destination --preserve=timestamps "$1" "$locked.govern"
    if [ "$1" != "$2" ] && [ -f "$2" ]; then touch -r "$2" "$locked.govern"; fi
    mv -fT "$locked.govern" "$locked"
}

# Apply the two handed-over transactions, since `a/b` cannot be made in the one that deletes `a`. Then set HEAD.
move_refs() {
    for list in "$in/first" "$in/second"; do
        if [ -s "$list" ]; then git update-ref --no-deref -m "$1" --stdin <"$list"; fi
    done
    case $2 in
    "") ;;
    refs/*) git symbolic-ref -m "$1" HEAD "$2" ;;
    *) git update-ref --no-deref -m "$1" HEAD "$2" ;;
    esac
}
