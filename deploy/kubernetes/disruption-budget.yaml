# A shard is out of service while it moves, so drains take one node at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sottovec
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sottovec
