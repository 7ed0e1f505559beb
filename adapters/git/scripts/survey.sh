# On the host's side: check and take in the pack on stdin, pin what is there, and report.
export GIT_DIR="$1"
common=$2 pin=$3 last_pin=$4 unpack=$5
break_own_lock "$GIT_DIR/index"
case $unpack in
loose) git unpack-objects -q --strict ;;
pack) git index-pack --stdin --strict >/dev/null ;;
esac

# One commit whose parents are the tips holds them against `git gc`, at the cost of one ref.
# The last such commit holds those in $in/pinned, so it stands in for them.
pin_tips() {
    old=$(git rev-parse -q --verify "$pin^{commit}") || old=
    pinned=/dev/null
    if [ -n "$old" ] && [ "$old" = "$last_pin" ]; then pinned=$in/pinned; fi
    grep -v -e ' refs/govern/pins/' -e '^head refs/' -e '^head $' -e '^busy' report | cut -d ' ' -f 2 |
        sort -u - offered | comm -23 - "$pinned" >tips
    if [ -s tips ]; then
        # Asking for a type is several times quicker than reading a commit, so only tags are read.
        git cat-file --buffer --batch-check='%(objecttype) %(objectname)' <tips >types
        sed -n 's/^tag //p' types | git rev-list --no-walk=unsorted --stdin >tagged
        {
            echo "tree $(git hash-object -w -t tree /dev/null)"
            { sed -n 's/^commit //p' types; echo "$old"; } | sort -u - tagged | sed -n 's/^./parent &/p'
            printf '%s govern <govern@localhost> 0 +0000\n' author committer
            printf '\nKept from `git gc` while a govern session borrows these commits\n'
        } >commit
        old=$(git -c core.looseCompression=0 hash-object -w -t commit commit)
        git update-ref --no-deref "$pin" "$old"
    fi
    echo "pin $old"
}

# The entries that are submodules or lie in a top-level dot-folder, and what is staged.
describe_index() {
    git ls-files -z --stage >entries
    grep -zF -e '160000 ' -e '	.' entries | tr '\n\0' '\1\n'
    sum=$(staged HEAD)
    echo "staged $sum"
}

describe_index >described &
describing=$!
: >offered
if [ -s "$in/questions" ]; then
    cut -d ' ' -f 1 "$in/questions" | present >offered
    git rev-list --quiet --objects --stdin --not --all <offered
fi
snapshot "$GIT_DIR" >report
pin_tips
wait $describing
cat report described

[ -s "$in/questions" ] || exit 0
git cat-file --batch-check='type %(objectname) %(objecttype)' <offered
git worktree list --porcelain | sed -n 's/^branch /checkout /p'
cat "$common"/rebase-*/head-name "$common"/worktrees/*/rebase-*/head-name 2>/dev/null | sed 's/^/checkout /'

ancestor() {
    if git merge-base --is-ancestor "$1" "$2" 2>/dev/null; then echo "ancestor $1 $2"; fi
}

nests() {
    git diff-index --cached --ignore-submodules=none "$1" -- >difference 2>/dev/null || return 0
    if grep '^:160000 ' difference | grep -qv '^:160000 160000 '; then echo "nests $1"; fi
}

head=$(git symbolic-ref -q HEAD) || head=
while read -r oid question other; do
    case $question in
    ref)
        if [ "$other" = "$head" ]; then nests "$oid"; fi
        if theirs=$(git show-ref --verify --hash "$other" 2>/dev/null); then
            ancestor "$theirs" "$oid"
            ancestor "$oid" "$theirs"
        fi
        ;;
    after) ancestor "$other" "$oid" ;;
    head)
        nests "$oid"
        if theirs=$(git show-ref --verify --hash "$other" 2>/dev/null); then nests "$theirs"; fi
        if [ -n "$(git rev-list -1 "$oid" --not --branches --tags --remotes 2>/dev/null)" ]; then
            echo "unreferenced $oid"
        fi
        ;;
    esac
done <"$in/questions"
