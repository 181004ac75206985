# shellcheck shell=bash
# Shared by the scripts in this folder, which source it. It moves to the root of the checkout.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
cache=${XDG_CACHE_HOME:-$HOME/.cache}/turnkeep

# Every part builds with the same settings in one target folder, so that each reuses the
# dependencies that another has compiled.
export CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS"; }

die() {
  printf '%s\n' "$@" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

apt_install() {
  local sudo=()
  has apt-get || die "Install $* and run this again."
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@" >/dev/null
}

# Installs each missing program from the Debian package of the same name.
need() {
  local program missing=()
  for program; do
    has "$program" || missing+=("$program")
  done
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# Installs a missing program that Debian does not package from conda-forge, into the cache.
need_from_conda() {
  PATH=$PATH:$cache/$1/bin
  has "$1" && return
  has micromamba || die "Install $1, or micromamba to install it with, and run this again."
  micromamba create --quiet --yes --prefix "$cache/$1" --channel conda-forge "$1" >/dev/null
}

need_clippy() { cargo clippy --version >/dev/null 2>&1 || rustup component add clippy; }

need_venv() { python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv; }

# Runs a jq filter on each crate of the workspace, and fails if that yields nothing.
each_crate() {
  cargo metadata --no-deps --format-version 1 | jq --raw-output --exit-status ".packages[] | $1"
}

# The same, without the crates that are marked `publish = false`.
each_published_crate() { each_crate "select(.publish != []) | $1"; }

# Sets `shared` to the folder of test data that is not in the repository, and forbids skips.
require_shared() {
  shared=${TURNKEEP_SHARED:-$(dirname "$PWD")/shared}
  [[ -d $shared ]] || die "$shared is missing. Set TURNKEEP_SHARED to the folder that docs/testing.md describes."
  # Cargo runs each crate's tests in that crate's folder, where a relative path would lead nowhere.
  shared=$(cd "$shared" && pwd)
  export TURNKEEP_REQUIRE_ALL=1 TURNKEEP_CORPUS=$shared/corpus
}
