# In the private directory: repeat what the host has done. `$index` is keep, carry or copy.
private=$1 head=$2 from=$3 to=$4 index=$5 host_staged=$6 tidy=$7 modules=$8
export GIT_DIR="$private"
break_own_lock "$private/index"
if [ -n "$tidy" ]; then
    # No session is running, so these were left by a git that was killed.
    find "$private/" -name objects -prune -o -name '*.lock' -type f -exec rm -f {} +
    rm -f "$private/packed-refs.new" "$private/objects/maintenance.lock"
fi
if [ -d "$in/seed" ]; then
    rm -f "$private/shallow"
    cp -PRf "$in/seed/." "$private/"
fi
if [ -n "$modules" ] && [ ! -e "$private/modules" ]; then ln -sfT "$modules" "$private/modules"; fi
while read -r name target; do
    git symbolic-ref "$name" "$target" || true
done <"$in/symbolic"

message="govern: following the host"
if [ "$index" = keep ]; then
    move_refs "$message" "$head"
    exit
fi
lock_index "$private/index"
# The host's index is taken whole, unless that would unstage something that was staged here.
if [ "$index" = copy ] && own=$(staged "$from" 2>/dev/null) && [ -n "$own" ] && [ "$own" != "$host_staged" ]; then
    index=carry
fi
if [ "$index" = copy ] && [ -f "$in/index/index" ]; then
    for shared in "$in/index"/sharedindex.*; do
        if [ -f "$shared" ]; then cp -f "$shared" "$private/"; fi
    done
    move_refs "$message" "$head"
    commit_index "$in/index/index" "$in/index/index"
    echo copied
elif [ "$from" != "$to" ]; then
    carry_index "$from" "$to"
    move_refs "$message" "$head"
    commit_index index "$private/index"
else
    move_refs "$message" "$head"
fi
