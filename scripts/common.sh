# Set-up that the other scripts share. Sourced, not run. Leaves the shell in the project's root.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu. Going on as if these were installed: $*" >&2
        return
    fi
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "Installing ${missing[*]}" >&2
    [ -n "${has_package_lists:-}" ] || as_root apt-get update -qq
    has_package_lists=yes
    # Debian would start the servers among them, now and at every boot.
    as_root env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    for package in "${missing[@]}"; do
        case $package in
        docker-registry | nginx | pgbouncer | postgresql | rsync)
            as_root systemctl --quiet disable "$package" 2>/dev/null || true
            ;;
        esac
    done
}

# Fetches MinIO from conda-forge, if there is a way to get it. Debian has no S3 server.
fetch_minio() {
    local installer prefix=$PWD/build/minio
    if ! command -v minio >/dev/null && [ ! -x "$prefix/bin/minio" ]; then
        installer=$(command -v micromamba mamba conda | head -1) || true
        [ -z "$installer" ] ||
            "$installer" create -y -q -p "$prefix" --override-channels -c conda-forge minio-server ||
            echo "Could not install minio-server from conda-forge" >&2
    fi
}

# Installs what it takes to make .venv and to compile symserver in it.
need_build_tools() {
    if ! "${PYTHON:-python3}" -c 'import ensurepip, os, sysconfig
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null; then
        need_packages python3-venv python3-dev
    fi
    { command -v gcc && command -v objcopy; } >/dev/null || need_packages gcc libc6-dev binutils
}

# Prints what symserver and the given extras require, one requirement on each line.
requirements() {
    .venv/bin/python - "$1" <<'PYTHON'
import sys, tomllib
with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
extras = [project["optional-dependencies"][name] for name in sys.argv[1].split(",") if name]
print(*sum(extras, project["dependencies"]), sep="\n")
PYTHON
}

# Makes .venv, with symserver and the given extras in it, and puts it on the PATH.
need_venv() {
    need_build_tools
    [ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
    # An edit to a compiled module counts only once it is compiled again.
    local inputs stamp=.venv/installed${1:+-$1}
    inputs=$(find indexer symserver -name '*.pxd' | sort | sed 'p; s/pxd$/py/' |
        xargs cat pyproject.toml setup.py | sha256sum)
    if [ "$inputs" != "$(cat "$stamp" 2>/dev/null)" ]; then
        echo "Building symserver in .venv" >&2
        # One pip would fetch the libraries first and compile afterwards, so two work side by side.
        local install=(.venv/bin/pip install --quiet --disable-pip-version-check --no-compile)
        "${install[@]}" --requirement <(requirements "${1:-}") &
        local libraries=$! compiled=0
        "${install[@]}" --no-deps --editable . || compiled=$?
        wait "$libraries"
        [ "$compiled" = 0 ] || exit "$compiled"
        echo "$inputs" | tee .venv/installed >"$stamp"
    fi
    export PATH="$PWD/.venv/bin:$PATH"
}

# Chooses the interpreter for a new .venv, unless PYTHON names one. Debian builds its Python with
# profile-guided optimisation. pyenv by default does not, and its Python is a third slower.
prefer_optimised_python() {
    local is_recent='import sys; assert sys.version_info >= (3, 11)'
    local is_optimised='import sysconfig
assert "--enable-optimizations" in sysconfig.get_config_var("CONFIG_ARGS")'
    if [ -z "${PYTHON:-}" ] && command -v apt-get >/dev/null &&
        ! python3 -c "$is_optimised" 2>/dev/null && /usr/bin/python3 -c "$is_recent" 2>/dev/null; then
        PYTHON=/usr/bin/python3
    fi
}

# Installs all that the tests need. apt and MinIO mostly wait for the network and the disk, so
# symserver is compiled meanwhile. A command that is given runs as soon as .venv is ready.
need_test_tools() {
    # The tests start the command thousands of times, and it must not compile its imports each time.
    unset PYTHONDONTWRITEBYTECODE
    prefer_optimised_python
    need_build_tools
    # These may upgrade the compiler and the C library, which must not happen during a compilation.
    need_packages g++ libc6-dbg
    trap wait EXIT # after a failure here, apt must still be allowed to finish
    need_packages $(sed 's/#.*//' tests/debian-packages.txt) &
    local apt=$!
    fetch_minio &
    local minio=$!
    need_venv cluster,dev
    "$@"
    wait "$apt"
    wait "$minio"
    export PATH="$PATH:$PWD/build/minio/bin"
}
