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

# Makes what the set-up left the starting point, and prints its tree.
settle() {
    mkdir -p .git/info
    git -c core.quotePath=false ls-files --others --exclude-standard --directory | sed 's/[][*?\\]/\\&/g; s|^|/|' >.git/left
    printf '%s\n' __pycache__/ .pytest_cache/ >>.git/left
    cat .git/left >>.git/info/exclude
    git add -u
    git write-tree
}

# The paths of the harness, which git is not to show or restore.
overlook() {
    git --literal-pathspecs ls-files -z -- "$@" | git update-index -z --skip-worktree --stdin
    printf '/%s\n' "$@" >>.git/info/exclude
}

# The untouched `.git`, its tree, the file to write, and the pathspecs.
take_diff() {
    GIT_DIR=$(mktemp -d)/git GIT_WORK_TREE=$PWD
    cp -a "$1" "$GIT_DIR"
    export GIT_DIR GIT_WORK_TREE
    tree=$2 file=$3
    shift 3
    # Status 1 is a file that cannot be added, which is the agent's doing.
    git add -A --ignore-errors || [ $? = 1 ]
    git -c core.quotePath=false diff --cached --binary --no-renames --no-ext-diff --no-textconv --output="$file" "$tree" -- "$@"
}

apply_diff() {
    git apply --binary --whitespace=nowarn "$1"
}

"$step" "$@"
