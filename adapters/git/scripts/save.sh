# In the private directory: commit whatever in the work tree $root is neither committed nor ignored, as $ref.
private=$1 root=$2 ref=$3
view_private "$private"
export GIT_WORK_TREE="$root"
head=$(git rev-parse -q --verify HEAD) || head=
committed=$(git rev-parse "$(or_empty "$head")^{tree}")
parents=${head:+-p $head}
staged=$committed
if cp "$private/index" "$private"/sharedindex.* "$GIT_DIR/" 2>/dev/null || [ -f "$GIT_DIR/index" ]; then
    staged=$(git write-tree 2>/dev/null) || staged=$committed
fi
if [ "$staged" != "$committed" ]; then
    parents="$parents -p $(git commit-tree $parents -m "What was staged" "$staged")"
fi
# A new index, so that no file is passed over for being marked as unchanged.
rm -f "$GIT_DIR/index"
git read-tree "$staged"
cd "$root"
git add --all
git ls-files -z --stage | grep -z '^160000 ' | cut -z -f 2- | tr '\n\0' '\1\n' | sed 's/^/gitlink /'
tree=$(git write-tree)
if [ "$tree" != "$committed" ] || [ "$staged" != "$committed" ]; then
    commit=$(git commit-tree $parents -m "Uncommitted work of a removed worktree" "$tree")
    git update-ref "$ref" "$commit"
    echo "saved $commit"
fi
