# A node is not ready until the owner has reached and unlocked it, so every Service here publishes
# nodes that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sottovec
  ports:
    - {name: channel, port: 6333}
# The owner and the proxies are outside this cluster, and connect to each node by its own address.
# Whatever is between must pass TCP through, since attestation fails if TLS ends early.
# EDIT: one for each replica, with a DNS record of the name that it advertises. Where the pods' own
# addresses can be reached from outside, the Service above is enough.
---
apiVersion: v1
kind: Service
metadata:
  name: node-0
spec:
  type: LoadBalancer
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: sottovec-0
  ports:
    - {name: channel, port: 6333}
---
apiVersion: v1
kind: Service
metadata:
  name: node-1
spec:
  type: LoadBalancer
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: sottovec-1
  ports:
    - {name: channel, port: 6333}
---
apiVersion: v1
kind: Service
metadata:
  name: node-2
spec:
  type: LoadBalancer
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: sottovec-2
  ports:
    - {name: channel, port: 6333}
