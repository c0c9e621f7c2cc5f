#!/usr/bin/env bash
# A no-op plan of 100 services against the stand-in, with 50 ms for each reply. Needs $LECTERN, curl and hyperfine.
set -euo pipefail
: "${LECTERN:?set LECTERN to the lectern binary}"
source "$(dirname "$0")/../render-standin/start.sh"

services=100 latency=50 runs=10
[ -z "${QUICK:-}" ] || services=10 runs=2

scratch=$(mktemp -d) standin=
trap '[ -z "$standin" ] || kill "$standin"; rm -rf "$scratch"' EXIT
start_standin --latency "$latency"
cd "$scratch"

cat >lectern.yaml <<YAML
stack: bench
resources:
  web:
    kind: render.web_service
    count: $services
    with:
      name: web-\${{ each.index }}
      image: nginx
      plan: starter
      env: { INDEX: "\${{ each.index }}", KEY: { generate: true } }
      secret_files: { config.json: "{}" }
YAML

requests() { curl -fsS --noproxy '*' "${RENDER_API_BASE_URL%/v1}/standin/requests"; }

"$LECTERN" apply --yes >log 2>&1 || { cat log >&2; exit 1; }
requests >/dev/null
"$LECTERN" plan --detailed-exitcode >/dev/null
requests >seen
total=$(wc -l <seen)
lists=$(grep -cE '^GET /(services|owners)$' seen)

hyperfine --shell=none --warmup 1 --runs "$runs" --export-csv times.csv "$LECTERN plan --detailed-exitcode" >/dev/null
awk -F, -v services="$services" -v total="$total" -v lists="$lists" -v latency="$latency" 'NR == 2 {
  serial = total * latency / 1000
  printf "no-op plan of %d services: %d requests, of which %d list pages\n", services, total, lists
  printf "requests a service: %.2f (target: at most 3)\n", (total - lists) / services
  printf "median %.2f s, against %.2f s one after another: %.3f (target: under 0.1)\n", $4, serial, $4 / serial
}' times.csv
