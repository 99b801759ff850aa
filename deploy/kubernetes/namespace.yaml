apiVersion: v1
kind: Namespace
metadata:
  name: sottovec
  labels:
    # The baseline level forbids IPC_LOCK, which the nodes hold inside their own VMs.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sottovec
# Nodes never call Kubernetes.
automountServiceAccountToken: false
