# shellcheck shell=bash
# Sourced by the other scripts: where the test tools live, and how to install more.

export LECTERN_TOOLS=${LECTERN_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/lectern-test-tools}
export PATH=$LECTERN_TOOLS/conda/bin:$LECTERN_TOOLS/forjar/bin:$PATH:$LECTERN_TOOLS/peers/bin

# Says that a prerequisite is missing. The tests that need it are skipped, and fail under CI.
lacking() {
  echo "warning: $*" >&2
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the Debian packages that are missing.
apt_install() {
  if ! command -v apt-get >/dev/null; then
    lacking "this is not Debian; install the equivalents of: $*"
    return
  fi
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "installing ${missing[*]}"
  as_root apt-get update -qq
  # The tests start their own servers, so the packages' must not start.
  local policy=/usr/sbin/policy-rc.d ours='' status=0
  if [ ! -e $policy ]; then
    ours=1
    printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
    as_root chmod +x $policy
  fi
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null || status=$?
  [ -z "$ours" ] || as_root rm $policy
  return $status
}

# Installs those of the conda-forge packages that are missing, under $LECTERN_TOOLS/conda.
conda_install() {
  local prefix=$LECTERN_TOOLS/conda package missing=()
  for package; do
    compgen -G "$prefix/conda-meta/$package-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if ! command -v micromamba >/dev/null; then
    lacking "install micromamba, or put these on PATH yourself: ${missing[*]}"
    return
  fi
  echo "installing ${missing[*]}"
  local verb=create
  [ ! -d "$prefix/conda-meta" ] || verb=install
  micromamba $verb -y -q -p "$prefix" --override-channels -c conda-forge "${missing[@]}"
}
