#!/usr/bin/env bash
# The MinIO that SigV4 signatures are tested against.
set -euo pipefail
source "$(dirname "$0")/../env.sh"
link=$LECTERN_TOOLS/authoring/bin/minio
[ ! -x "$link" ] || exit 0
echo "installing minio" >&2
micromamba create -y -q -p "$LECTERN_TOOLS/minio" --override-channels -c conda-forge --no-deps minio-server
mkdir -p "$(dirname "$link")"
ln -sf ../../minio/bin/minio "$link"
