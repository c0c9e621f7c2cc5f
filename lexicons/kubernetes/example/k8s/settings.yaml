apiVersion: v1
kind: ConfigMap
metadata: { name: lectern-test-settings }
data: { mode: blue, debug: "1" }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: lectern-test-one }
