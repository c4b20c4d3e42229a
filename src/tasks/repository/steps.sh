# shellcheck shell=sh
# What git does in a job's copy of a repository. It runs in the sandbox, as that copy is not to be trusted.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
step=$1
shift

# The folder of the history, and the commit.
check_out() {
    format=sha1
    [ ${#2} = 40 ] || format=sha256
    git init -q --template= --object-format=$format -b main
    echo "$1/objects" >.git/objects/info/alternates
    [ ! -f "$1/shallow" ] || cp "$1/shallow" .git/
    # A copy has other inodes, and would otherwise be read whole at each `git status`.
    git config core.checkStat minimal
    git config core.trustctime false
    git config user.name agent
    git config user.email agent@localhost
    git update-ref HEAD "$2"
    git reset -q --hard
    # Git stores anew each file that is as young as its index, since it cannot touch the shared history.
    git ls-files -z | xargs -0 -r touch -c -h -t 200001010000 --
    git update-index -q --refresh
}

# The path of a submodule, the folder of its history, and its commit.
# Git keeps a submodule's files out of the index, so `.git/whole` is a second index that has them too.
check_out_submodule() {
    (mkdir -p "./$1" && cd "./$1" && check_out "$2" "$3")
    echo "$2/objects" >>.git/objects/info/alternates
    [ -f .git/whole ] || cp -p .git/index .git/whole
    export GIT_INDEX_FILE=.git/whole
    git update-index --force-remove -- "$1"
    git read-tree --prefix="$1/" "$3"
    git update-index -q --refresh
}

use_whole_index() {
    [ ! -f "$1/whole" ] || export GIT_INDEX_FILE="$1/whole"
}

# Moves what the set-up has made into the folder that is named, with a diff of what it has changed. Prints what it made.
set_aside() {
    use_whole_index .git
    mkdir "$1/ws"
    git diff --binary --no-renames --no-ext-diff --no-textconv --output="$1/changes.diff"
    git ls-files -z --others --directory >"$TMPDIR/made"
    # shellcheck disable=SC2016
    xargs -0 -r sh -ec 'for path; do mkdir -p "$0/$(dirname "./$path")"; mv "./${path%/}" "$0/${path%/}"; done' "$1/ws" <"$TMPDIR/made"
    cat "$TMPDIR/made"
}

# Makes the files as they are the starting point, and prints their tree. The arguments are what the set-up has made.
settle() {
    mkdir -p .git/info
    for path; do printf '%s\n' "$path"; done | sed 's/[][*?\\]/\\&/g; s|^|/|' >>.git/info/exclude
    printf '%s\n' __pycache__/ .pytest_cache/ >>.git/info/exclude
    git add -u
    use_whole_index .git
    git add -u
    git write-tree
}

# The paths of the harness, which git is not to show or restore.
overlook() {
    git --literal-pathspecs ls-files -z -- "$@" | git update-index -z --skip-worktree --stdin
    printf '/%s\n' "$@" >>.git/info/exclude
}

# The agent may have changed its own `.git`, so these steps use a copy of the untouched one.
use_own_git() {
    export GIT_DIR="$TMPDIR/git" GIT_WORK_TREE="$PWD"
    use_whole_index "$GIT_DIR"
}

# Prints the new and the changed files. The argument is the untouched `.git`.
list_changes() {
    cp -a "$1" "$TMPDIR/git"
    use_own_git
    # Git lists a folder with a `.git` of its own as one entry, which ends in a slash, and would not take its files.
    while nested=$(git ls-files -z --others --exclude-standard | tr '\0' '\n' | grep '/$'); do
        [ "$nested" != "${before:-}" ] || break
        before=$nested
        printf '%s\n' "$nested" | while IFS= read -r dir; do mv "./$dir.git" "$(mktemp -d)" || true; done
    done
    git ls-files -z --others --modified --exclude-standard
}

# The untouched tree, the file to write, and the pathspecs.
take_diff() {
    use_own_git
    tree=$1 file=$2
    shift 2
    # Status 1 is a file that cannot be added, which is the agent's doing.
    git add -A --ignore-errors -- "$@" || [ $? = 1 ]
    git -c core.quotePath=false diff --cached --binary --no-renames --no-ext-diff --no-textconv --output="$file" "$tree" -- "$@"
}

apply_diff() {
    git apply --binary --whitespace=nowarn "$@"
}

"$step" "$@"
