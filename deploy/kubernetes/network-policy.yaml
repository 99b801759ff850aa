# This guards the nodes from other workloads. Privacy does not rest on it: the operator enforces it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sottovec
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sottovec
  policyTypes: [Ingress, Egress]
  ingress:
    # The owner and the proxies, from anywhere.
    - ports:
        - {protocol: TCP, port: 6333}
  # EDIT: the ports, and add `to` where the addresses are known. Nodes never call each other.
  egress:
    - ports: # DNS
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - ports: # etcd
        - {protocol: TCP, port: 2379}
    - ports: # The object store, and the registry, since the VM pulls its own image.
        - {protocol: TCP, port: 443}
