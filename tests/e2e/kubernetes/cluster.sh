#!/usr/bin/env bash
# Runs a control plane without nodes on the loopback port $1, with its programs from PATH. It prints its folder once it
# is ready, and ends when standard input closes, however the tests end.
set -euo pipefail
port=$1
folder=$(mktemp -d)
servers=()
trap 'kill -KILL "${servers[@]}" 2>/dev/null || true; wait 2>/dev/null; rm -rf "$folder"' EXIT
cd "$folder"

key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2)
openssl req -x509 "${key[@]}" -subj /CN=test-authority -keyout ca.key -out ca.crt 2>openssl.log
issue() {
  openssl req -x509 "${key[@]}" -CA ca.crt -CAkey ca.key -subj "$2" -addext basicConstraints=CA:FALSE -addext "$3" \
    -keyout "$1.key" -out "$1.crt" 2>>openssl.log
}
issue server /CN=server subjectAltName=IP:127.0.0.1
issue client /O=system:masters/CN=by-certificate extendedKeyUsage=clientAuth
printf '%s\n' admin-token-5c1f07e2,admin,1,system:masters limited-token-9b3e44d1,limited,2 >tokens.csv
cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: token
clusters:
  - { name: test, cluster: { server: "https://127.0.0.1:$port", certificate-authority: ca.crt } }
users:
  - { name: token, user: { token: admin-token-5c1f07e2 } }
  - { name: limited, user: { token: limited-token-9b3e44d1 } }
  - { name: certificate, user: { client-certificate: client.crt, client-key: client.key } }
contexts:
  - { name: token, context: { cluster: test, user: token } }
  - { name: limited, context: { cluster: test, user: limited } }
  - { name: certificate, context: { cluster: test, user: certificate } }
YAML

start() {
  "$@" >"$1.log" 2>&1 </dev/null &
  servers+=($!)
}
# etcd wants a port even in the name of a socket.
start etcd --data-dir etcd --unsafe-no-fsync --listen-peer-urls unix://peer:0 \
  --listen-client-urls unix://client:0 --advertise-client-urls unix://client:0
start kube-apiserver --etcd-servers "unix://$folder/client:0" --bind-address 127.0.0.1 --secure-port "$port" \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/16 \
  --tls-cert-file server.crt --tls-private-key-file server.key --client-ca-file ca.crt --token-auth-file tokens.csv \
  --authorization-mode RBAC --service-account-issuer https://127.0.0.1 \
  --service-account-key-file server.crt --service-account-signing-key-file server.key
until kubectl --kubeconfig kubeconfig --cache-dir cache get --raw /readyz >/dev/null 2>&1; do
  for server in "${servers[@]}"; do
    kill -0 "$server" 2>/dev/null || { tail -n 20 ./*.log >&2 && exit 1; }
  done
  sleep 0.3
done
start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
  --controllers namespace,serviceaccount,pvc-protection,endpoint
echo "$folder"
cat >/dev/null
