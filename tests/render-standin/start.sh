# shellcheck shell=bash
# Sourced by scripts. `start_standin [OPTION...]` builds and starts the stand-in, points Render's
# variables at it, and sets `standin` to its process id, which the caller kills when done.
# RENDER_STANDIN names a server that is already built.

start_standin() {
  local manifest variables
  manifest=$(dirname "${BASH_SOURCE[0]}")/Cargo.toml
  if [ -n "${RENDER_STANDIN:-}" ]; then
    exec 3< <(exec "$RENDER_STANDIN" "$@")
  else
    exec 3< <(exec cargo run --quiet --locked --manifest-path "$manifest" --example serve -- "$@")
  fi
  # shellcheck disable=SC2034
  standin=$!
  read -ra variables <&3 || { echo "the Render stand-in did not start" >&2; return 1; }
  unset RENDER_OWNER_ID
  export "${variables[@]}"
}
