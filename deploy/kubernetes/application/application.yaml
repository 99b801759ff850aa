apiVersion: v1
kind: Namespace
metadata:
  name: application
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# A StatefulSet, so that each replica keeps its heads. A proxy that loses them accepts any rollback.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: application
spec:
  replicas: 1
  serviceName: application
  selector:
    matchLabels:
      app.kubernetes.io/name: application
  template:
    metadata:
      labels:
        app.kubernetes.io/name: application
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: sottovec-proxy
          image: sottovec
          # A sidecar: it starts before the application, and stops after it.
          restartPolicy: Always
          args:
            - proxy
            # EDIT: some of the nodes.
            - --upstream=sottovec-0.example.com:6333,sottovec-1.example.com:6333
            - --policy=/etc/sottovec/policy.toml
          # It listens once it has attested a node, and only on loopback, where the kubelet's own
          # probes cannot reach.
          startupProbe:
            exec:
              command: [bash, -c, ": </dev/tcp/127.0.0.1/6333"]
            periodSeconds: 2
            failureThreshold: 60
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: heads, mountPath: /var/lib/sottovec}
            - {name: policy, mountPath: /etc/sottovec, readOnly: true}
      containers:
        - name: application
          image: application
          env: # EDIT: whichever variables the application hands its Qdrant client.
            - name: QDRANT_URL
              value: http://127.0.0.1:6333
            - name: QDRANT_API_KEY
              valueFrom:
                secretKeyRef: {name: sottovec-tenant, key: api-key}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: policy
          configMap: {name: sottovec-policy}
  volumeClaimTemplates:
    - metadata:
        name: heads
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
