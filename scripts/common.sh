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
    as_root apt-get update -qq
    # Debian would start the servers among them, now and at every boot.
    as_root env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    for package in "${missing[@]}"; do
        case $package in
        nginx | pgbouncer | postgresql | rsync)
            as_root systemctl --quiet disable "$package" 2>/dev/null || true
            ;;
        esac
    done
}

# Puts MinIO on the PATH, from conda-forge, if there is a way to get it. Debian has no S3 server.
want_minio() {
    local installer prefix=$PWD/build/minio
    if ! command -v minio >/dev/null && [ ! -x "$prefix/bin/minio" ]; then
        installer=$(command -v micromamba mamba conda | head -1) || true
        [ -z "$installer" ] ||
            "$installer" create -y -q -p "$prefix" --override-channels -c conda-forge minio-server ||
            echo "Could not install minio-server from conda-forge" >&2
    fi
    export PATH="$PATH:$prefix/bin"
}

# Makes .venv, with symserver and the given extras in it, and puts it on the PATH.
need_venv() {
    local python=${PYTHON:-python3} target=.${1:+[$1]}
    if ! "$python" -c 'import ensurepip, os, sysconfig
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null; then
        need_packages python3-venv python3-dev
    fi
    { command -v gcc && command -v objcopy; } >/dev/null || need_packages gcc libc6-dev binutils
    [ -x .venv/bin/pip ] || "$python" -m venv .venv
    # An edit to a compiled module counts only once it is compiled again.
    local inputs stamp=.venv/installed${1:+-$1}
    inputs=$(find indexer symserver -name '*.pxd' | sort | sed 'p; s/pxd$/py/' |
        xargs cat pyproject.toml setup.py | sha256sum)
    if [ "$inputs" != "$(cat "$stamp" 2>/dev/null)" ]; then
        echo "Building symserver in .venv" >&2
        .venv/bin/pip install --quiet --disable-pip-version-check --no-compile --editable "$target"
        echo "$inputs" | tee .venv/installed >"$stamp"
    fi
    export PATH="$PWD/.venv/bin:$PATH"
}
