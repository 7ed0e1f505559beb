# On the host's side: check and take in the pack on stdin, pin what is there, and report.
export GIT_DIR="$1"
common=$2 pin=$3 unpack=$4
shift 4
case $unpack in
loose) git unpack-objects -q --strict ;;
pack) git index-pack --stdin --strict >/dev/null ;;
esac

# One commit whose parents are all the tips holds them against `git gc`, at the cost of one ref.
pin_tips() {
    old=$(git rev-parse -q --verify "$pin^{commit}") || old=
    if [ -z "$old" ] || [ -n "$(git rev-list -1 --exclude='refs/govern/pins/*' --all "^$old")" ]; then
        git rev-list --no-walk=unsorted --exclude='refs/govern/pins/*' --all >tips
        [ -s tips ] || return 0
        if [ -n "$old" ]; then
            git rev-list --stdin "^$old" <tips | grep -Fxf tips >fresh
            echo "$old" | cat - fresh >tips
        fi
        {
            echo "tree $(git hash-object -w -t tree /dev/null)"
            sed 's/^/parent /' tips
            printf '%s govern <govern@localhost> 0 +0000\n' author committer
            printf '\nKept from `git gc` while a govern session borrows these commits\n'
        } >commit
        old=$(git -c core.looseCompression=0 hash-object -w -t commit commit)
        git update-ref --no-deref "$pin" "$old"
    fi
    echo "pin $old"
}

describe_index() {
    git ls-files -z --stage >entries
    grep -z '^160000 ' entries | cut -z -f 2- | tr '\n\0' '\1\n' | sed 's/^/gitlink /'
    git ls-files -z -- "$@" | cut -z -d / -f 1 | uniq -z | tr '\0' '\n' | sed 's/^/tracked /'
    sum=$(staged "$(or_empty HEAD)")
    echo "staged $sum"
}

pin_tips >pinned &
pinning=$!
describe_index "$@" >described &
describing=$!
snapshot "$GIT_DIR"
wait $pinning
wait $describing
cat pinned described

[ -s "$in/questions" ] || exit 0
cut -d ' ' -f 1 "$in/questions" | present >offered
git rev-list --quiet --objects --stdin --not --all <offered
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
