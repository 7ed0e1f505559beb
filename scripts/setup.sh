# Sourced by the scripts beside it: system packages, and an installed copy of this checkout.

checkout=$(dirname "$(dirname "$(readlink -f "$0")")")

fail() {
    printf 'error[SETUP]: %s\nhint: %s\n' "$1" "$2" >&2
    exit 125
}

# Each argument is a Debian package, or PACKAGE:PROGRAM where any copy of that program will do.
need_packages() {
    missing=
    for each in "$@"; do
        case $each in
            *:*) PATH=$PATH:/usr/sbin:/sbin command -v "${each#*:}" >/dev/null ;;
            *) ! command -v dpkg-query >/dev/null || dpkg-query -s "$each" 2>/dev/null | grep -q '^Status: .* installed' ;;
        esac || missing="$missing ${each%%:*}"
    done
    [ -n "$missing" ] || return 0
    command -v apt-get >/dev/null ||
        fail "these are missing:$missing" "install your distribution's packages of them, and try again"
    sudo=
    [ "$(id -u)" = 0 ] || sudo="sudo "
    install="${sudo}apt-get update && ${sudo}apt-get install -y --no-install-recommends$missing"
    answer=n
    if [ -n "${CI:-}" ]; then
        answer=y
        export DEBIAN_FRONTEND=noninteractive
    elif [ -t 0 ] && { [ -z "$sudo" ] || command -v sudo >/dev/null; }; then
        printf 'Some system packages are missing. Run this now?\n  %s\n[y/N] ' "$install" >&2
        read -r answer || true
    fi
    case $answer in
        [yY]*) sh -c "$install" >&2 || fail "apt-get failed" "mend what it reports, and try again" ;;
        *) fail "these system packages are missing:$missing" "run: $install" ;;
    esac
}

# Install into the virtual environment $1, with the extras $2, unless it already holds these sources.
# A copy, not a link: the checkout may be a workspace, and a sandbox must not be able to edit its governor.
need_install() (
    cd "$checkout"
    umask 022
    sources=$(find pyproject.toml adapters attest governor policy -name __pycache__ -prune -o -type f -print0 |
        LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
    mkdir -p "$1"
    exec 9>"$1/.lock"
    flock 9
    [ "$(cat "$1/.sources" 2>/dev/null)" != "$sources" ] || [ ! -x "$1/bin/python" ] || return 0
    echo "Installing govern into $1" >&2
    for python in /usr/bin/python3 python3 python3.14 python3.13 python3.12 python3.11 ""; do
        [ -n "$python" ] || fail "govern needs Python 3.11 or later" "install it, with its venv module, and try again"
        if "$python" -Ic 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
    done
    { "$python" -Im venv "$1" && "$1/bin/python" -Im pip install --disable-pip-version-check ".${2:-}"; } \
        </dev/null >"$1/install.log" 2>&1 ||
        fail "the installation failed: $(tail -n 3 "$1/install.log")" "all of its output is in $1/install.log"
    echo "$sources" >"$1/.sources"
)

runtime_packages="bubblewrap:bwrap libseccomp2 python3-venv git:git"
