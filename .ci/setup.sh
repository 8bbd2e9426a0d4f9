# shellcheck shell=bash
# Installs what building and testing need. The caller sets `root` to the repository.
: "${root:?}"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/qtune
llama_build=9222

# shellcheck source=.ci/native-host.sh
. "$root/.ci/native-host.sh"

say() {
    printf 'bootstrap: %s\n' "$*" >&2
}

has() {
    command -v "$1" >/dev/null
}

is_present() {
    case $1 in
    pc:*) has pkg-config && pkg-config --exists "${1#pc:}" ;;
    py:*) has python3 && python3 -c "import ${1#py:}" 2>/dev/null ;;
    /*) compgen -G "$1" >/dev/null ;;
    *) has "$1" ;;
    esac
}

# missing_packages apt|dnf PURPOSE...
missing_packages() {
    local purpose probe apt dnf
    while read -r purpose probe apt dnf; do
        if [[ -n $purpose && " ${*:2} " == *" $purpose "* ]] && ! is_present "$probe"; then
            if [ "$1" = dnf ]; then echo "$dnf"; else echo "$apt"; fi
        fi
    done <"$root/.ci/packages.txt" | sed '/^-$/d' | sort -u
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# One package that a release lacks must not keep the others out, so both leave those aside.
install_with_apt() {
    as_root apt-get -qq update || say "some of APT's sources did not answer"
    local package offered=()
    for package in "$@"; do
        if LC_ALL=C apt-cache policy "$package" | grep 'Candidate: [^(]' >/dev/null; then
            offered+=("$package")
        else
            say "APT does not offer $package"
        fi
    done
    [ ${#offered[@]} = 0 ] || as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --yes --no-install-recommends "${offered[@]}"
}

install_with_dnf() {
    as_root dnf install --assumeyes --setopt=strict=0 "$@"
}

# install_packages PURPOSE... fails only if qtune cannot be built. A test says what it lacks.
install_packages() {
    local manager=apt missing
    has apt-get || ! has dnf || manager=dnf
    mapfile -t missing < <(missing_packages $manager "$@")
    [ ${#missing[@]} != 0 ] || return 0
    if ! has apt-get && ! has dnf; then
        say "neither apt nor dnf is here; install what Debian calls: ${missing[*]}"
    elif [ "$(id -u)" != 0 ] && ! has sudo; then
        say "sudo is not here; as root, run: $manager install ${missing[*]}"
    else
        say "installing with $manager: ${missing[*]}"
        "install_with_$manager" "${missing[@]}" >&2 || say "$manager failed"
    fi
    mapfile -t missing < <(missing_packages $manager build)
    [ ${#missing[@]} != 0 ] || return 0
    say "cannot build without: ${missing[*]}"
    [ $manager = apt ] || say "RHEL and its rebuilds keep some of them in the CRB repository"
    exit 1
}

# fetch_conda_host FOLDER PACKAGE installs a program from conda-forge into the cache, once.
fetch_conda_host() {
    local prefix=$cache/$1 conda
    [ ! -d "$prefix/bin" ] || return 0
    if ! conda=$(command -v micromamba || command -v conda); then
        say "neither micromamba nor conda is on PATH: tests that need $1 do not run"
        return 0
    fi
    say "installing $2 from conda-forge into $prefix"
    if ! "$conda" create --yes --quiet --prefix "$prefix" --override-channels \
        --channel conda-forge "$2" >&2; then
        rm -rf "$prefix"
        say "that failed: tests that need $1 do not run"
    fi
}

fetch_other_hosts() {
    fetch_conda_host llama-b6441 'llama.cpp=6441=cpu*' # the oldest that is tested
    fetch_conda_host ollama-0.24.0 'ollama=0.24.0=cpu*'
    fetch_conda_host whisper.cpp-1.8.3 whisper.cpp=1.8.3
}

# Puts conda-forge's llama.cpp on PATH, unless one is there. Failing that, it builds one.
use_llama_cpp() {
    ! has llama-perplexity || return 0
    fetch_conda_host llama-b$llama_build "llama.cpp=$llama_build=cpu*"
    # Last, so that the environment's other programs hide none of the system's.
    PATH=$PATH:$cache/llama-b$llama_build/bin
    ! has llama-perplexity || return 0
    use_native_host
    PATH=$PATH:$cache/llama-native/build/bin
}

# The folder of the libggml that llama.cpp on PATH loads, or nothing.
ggml_folder() {
    ! has llama-perplexity || ldd "$(command -v llama-perplexity)" 2>/dev/null |
        sed -n 's|.*=> \(.*\)/libggml-base[^/]* (0x.*|\1|p' || true
}

# Sets `venv` to an environment with the tests' and the linters' Python packages.
use_venv() {
    local lists=("$root/tests/e2e/requirements.txt" "$root/.ci/requirements.txt")
    venv=$cache/venv-$({ python3 -VV && cat "${lists[@]}"; } | sha256sum | cut -c -12)
    [ ! -f "$venv/complete" ] || [ ! -x "$venv/bin/python" ] || return 0
    say "installing Python packages into $venv"
    python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
        "${lists[@]/#/--requirement=}" >&2
    touch "$venv/complete"
}
