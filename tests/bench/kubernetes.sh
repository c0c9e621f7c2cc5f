#!/usr/bin/env bash
# A no-op plan of 500 objects against `kubectl diff --server-side`, on one API server. Needs $LECTERN and hyperfine.
set -euo pipefail
: "${LECTERN:?set LECTERN to the lectern binary}"
checkout=$(cd "$(dirname "$0")/../.." && pwd)
source "$checkout/scripts/env.sh"
PATH=$LECTERN_TOOLS/kubernetes/bin:$PATH

apps=100 runs=2
[ -z "${QUICK:-}" ] || apps=4
source "$checkout/tests/bench/common.sh"
"$checkout/scripts/package" --lexicons-only --out "$work/dist" >/dev/null

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
coproc cluster { bash "$checkout/tests/e2e/kubernetes/cluster.sh" "$port"; }
read -r folder <&"${cluster[0]}"
export KUBECONFIG=$folder/kubeconfig KUBECACHEDIR=$work/kubectl

# Five objects, each on one line, with the labels that the lexicon would add, so that both tools send the same.
app() {
  local labels='{lectern/stack: bench, lectern/environment: default, lectern/lexicon: kubernetes, lectern/origin: created}'
  local metadata="metadata: {name: app-$1, namespace: $2, labels: $labels}" selector="{app: app-$1}"
  local pod="{metadata: {labels: $selector}, spec: {containers: [{name: app, image: nginx, ports: [{containerPort: 80}]}]}}"
  echo "{apiVersion: v1, kind: ConfigMap, $metadata, data: {index: '$1', mode: production}}"
  echo "{apiVersion: v1, kind: ServiceAccount, $metadata}"
  echo "{apiVersion: v1, kind: Service, $metadata, spec: {selector: $selector, ports: [{port: 80}]}}"
  echo "{apiVersion: apps/v1, kind: Deployment, $metadata, spec: {selector: {matchLabels: $selector}, template: $pod}}"
  echo "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, $metadata," \
    "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}"
}

row "no-op plan of $((apps * 5)) objects" lectern kubectl ratio target
for layout in manifests object; do
  mkdir "$work/$layout" && cd "$work/$layout"
  kubectl create namespace $layout >/dev/null
  for ((i = 1; i <= apps; i++)); do app $i $layout; done >objects
  sed 's/^/---\n/' objects >objects.yaml
  {
    printf 'stack: bench\nlexicons:\n  kubernetes: { endpoints: { api: { kubeconfig: "%s" } } }\nresources:\n' "$KUBECONFIG"
    case $layout in
      manifests) echo '  all: { kind: kubernetes.manifests, with: { path: objects.yaml, wait: false } }' ;;
      object) awk '{ printf "  o%d: { kind: kubernetes.object, with: { wait: false, manifest: %s } }\n", NR, $0 }' objects ;;
    esac
  } >lectern.yaml
  cp "$work"/dist/lexicon-kubernetes-*.wasm kubernetes.wasm
  measure "$LECTERN" lexicon install kubernetes.wasm --yes
  measure "$LECTERN" apply --yes
  # Each exits with an error if it finds a difference.
  plan="$LECTERN plan --detailed-exitcode" diff='kubectl diff --server-side --field-manager lectern -f objects.yaml'
  # shellcheck disable=SC2086
  measure $plan && measure $diff
  versus . "$plan" . "$diff"
  row "as kubernetes.$layout" "$ours s" "$theirs s" "$(ratio "$ours" "$theirs")" '<= 1'
done
