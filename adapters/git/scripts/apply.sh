# On the host's side: move refs, and make HEAD and the index match. The work tree already does.
export GIT_DIR="$1"
head=$2 from=$3 to=$4
message="govern: from a session"
if [ "$from" = "$to" ]; then
    move_refs "$message" "$head"
    exit
fi
lock_index "$GIT_DIR/index"
if [ "$(git rev-parse -q --verify HEAD)" != "$from" ]; then
    echo "HEAD moved on the host meanwhile" >&2
    exit 1
fi
carry_index "$from" "$to"
# The index goes first: if this is cut short, the refs still show the next sync that there is work to do.
commit_index index "$GIT_DIR/index"
move_refs "$message" "$head"
