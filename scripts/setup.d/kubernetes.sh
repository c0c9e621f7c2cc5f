#!/usr/bin/env bash
# The API server, controller manager, etcd and kubectl that the Kubernetes lexicon is tested against.
set -euo pipefail
source "$(dirname "$0")/../env.sh"
prefix=$LECTERN_TOOLS/kubernetes
[ ! -x "$prefix/bin/kube-apiserver" ] || [ ! -x "$prefix/bin/kubectl" ] || [ ! -x "$prefix/bin/etcd" ] || exit 0
echo "installing kubernetes" >&2
# Alone, since they would bring a node's programs too.
micromamba create -y -q -p "$prefix" --override-channels -c conda-forge --no-deps \
  kubernetes-server=1.34 kubernetes-client=1.34 etcd
