# Write a bundle of the private directory: a report, an empty line, then a pack of what the host lacks.
private=$1 max_bytes=$2
if [ -e "$private/commondir" ] || [ ! -s "$private/objects/info/alternates" ] ||
    ! git --git-dir="$private" rev-parse --git-dir >/dev/null 2>&1; then
    echo damaged
fi
view_private "$private"
if [ -f "$private/index" ] && own=$(GIT_INDEX_FILE=$private/index staged HEAD 2>/dev/null) && [ -z "$own" ]; then
    echo nothing-staged
fi
snapshot "$private" >report
git rev-list --walk-reflogs refs/stash -- 2>/dev/null | sed 's/^/stash /' >>report
cat report
echo
sort "$in/known" >known
sort report | comm -23 - known |
    sed -En '/^ref [^ ]+ refs\/(remotes\/|govern\/|stash )/d; s/^(ref|head|stash) ([0-9a-f]+)( .*)?$/\2/p' | present >tips
if [ -s tips ]; then
    present <"$in/host-tips" | sed 's/^/^/' >>tips
    { git pack-objects --quiet --revs --local --stdout <tips && touch packed; } | head -c "$max_bytes"
    [ -e packed ] || { echo "the new commits cannot be read, or hold more than $max_bytes bytes" >&2 && exit 1; }
fi
