#!/usr/bin/env bash
# The minisign tool, against which the install tests check keys and signatures.
set -euo pipefail
tools=${LECTERN_TOOLS:-$HOME/.cache/lectern-test-tools}
command -v minisign >/dev/null && exit 0
