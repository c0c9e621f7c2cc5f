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
        metadata: { name: lectern-test-login }
        stringData: { password: "${{ secrets.password }}" }
  settings:
    kind: kubernetes.manifests
    with: { path: k8s }
