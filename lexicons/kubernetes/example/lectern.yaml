# For `lectern lexicon test`, with KUBE_HOST and KUBE_TOKEN naming a test cluster.
stack: conformance
secrets:
  password: { env: LECTERN_TEST_SECRET }
resources:
  login:
    kind: kubernetes.object
    with:
      manifest:
        apiVersion: v1
        kind: Secret
        metadata: { name: lectern-test-login, labels: { tier: web } }
        stringData: { password: "${{ secrets.password }}" }
  settings:
    kind: kubernetes.manifests
    with: { path: k8s, namespace: default }
