apiVersion: v1
kind: ConfigMap
metadata: { name: lectern-test-settings }
data: { mode: green }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: lectern-test-two }
