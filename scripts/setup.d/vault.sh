#!/usr/bin/env bash
# The Vault that one-time secrets are tested against.
set -euo pipefail
source "$(dirname "$0")/../env.sh"
link=$LECTERN_TOOLS/authoring/bin/vault
[ ! -x "$link" ] || exit 0
echo "installing vault" >&2
micromamba create -y -q -p "$LECTERN_TOOLS/vault" --override-channels -c conda-forge --no-deps vault=2.0
mkdir -p "$(dirname "$link")"
ln -sf ../../vault/bin/vault "$link"
