#!/usr/bin/env bash
# The minisign tool, against which the install tests check keys and signatures.
set -euo pipefail
source "$(dirname "$0")/../env.sh"
apt_install minisign
