#!/usr/bin/env bash
# Measures two sets of local files, one of which depends on the other, at two sizes. Every figure should grow linearly.
set -euo pipefail

small=1000 large=3000
if [ -n "${QUICK:-}" ]; then small=150 large=450; fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LECTERN_CACHE_DIR=$work/cache

row() { printf '%-10s %-22s %9s %10s %12s %10s\n' "$@"; }

# measure SIZE ARGUMENTS... runs Lectern once. The disk figure is that of `.lectern` afterwards.
measure() {
  local size=$1 seconds peak
  shift
  /usr/bin/time -f '%e %M' -o "$work/time" "$LECTERN" "$@" >"$work/out" 2>"$work/log" </dev/null ||
    { tail -20 "$work/log" >&2; exit 1; }
  read -r seconds peak <"$work/time"
  row "$size" "$*" "$seconds" $((peak / 1024)) $(($(wc -c <"$work/out") / 1024)) "$(du -sk .lectern | cut -f1)"
}

enter() {
  mkdir "$work/$1" && cd "$work/$1"
  cat >lectern.yaml <<YAML
stack: bench
resources:
  a: { kind: machine.file, count: $1, with: { path: 'out/a\${{ each.key }}', content: x } }
  b: { kind: machine.file, count: $1, depends_on: [a], with: { path: 'out/b\${{ each.key }}', content: x } }
YAML
}

# Compiles the lexicon into the cache.
enter 1
"$LECTERN" plan >/dev/null 2>&1

row instances command seconds 'peak (MB)' 'output (KB)' 'disk (KB)'
for size in "$small" "$large"; do
  enter "$size"
  measure "$size" plan --json
  cp "$work/out" plan.json
  measure "$size" plan --format html
  measure "$size" graph --instances
  measure "$size" apply plan.json
  [ "$(find out -type f | wc -l)" -eq $((2 * size)) ] || { echo "the files were not all written" >&2; exit 1; }
  measure "$size" plan
  measure "$size" history last --json
  measure "$size" destroy --yes
done
