# The operator can change anything here, so clients trust none of it. They trust the digest of the
# pod's init data, which holds the policy of the agent in its VM. The owner makes that with Kata's
# genpolicy, which adds the annotation io.katacontainers.config.hypervisor.cc_init_data.
#
# The policy must pin the image, the command and the variables, and allow no other container and no
# exec. Read it: genpolicy's stock rules may not check which image the VM pulls.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sottovec
spec:
  replicas: 3
  serviceName: nodes
  # Or each pod would wait for the one before to be unlocked. Updates still go one at a time.
  podManagementPolicy: Parallel
  # Time for shards to move back before an update takes the next node.
  minReadySeconds: 30
  # The volumes hold only ORAMs, which are rebuilt from the object store.
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Delete
    whenScaled: Delete
  selector:
    matchLabels:
      app.kubernetes.io/name: sottovec
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sottovec
    spec:
      runtimeClassName: kata-qemu-snp
      serviceAccountName: sottovec
      # 20 s for requests, and the rest to give up the shards.
      terminationGracePeriodSeconds: 45
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: sottovec
      # Root of the VM, for its two devices. No seccomp profile, as containerd's forbids io_uring.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
      # Add no other container: it could get reports that pass for the daemon's.
      containers:
        - name: sottovec
          image: sottovec
          # Kata gives a container neither configfs nor /dev/sev-guest, so this makes the device.
          # The shell expands the pod's name too, since the policy compares arguments literally.
          # EDIT: the domain under which the owner and the proxies find the nodes.
          command:
            - sh
            - -ec
            - |
              IFS=: read -r major minor </sys/devices/virtual/misc/sev-guest/dev
              [ -c /dev/sev-guest ] || mknod -m 600 /dev/sev-guest c "$major" "$minor"
              exec sottovec serve --advertise="$POD_NAME.example.com:6333" "$@"
            - sh
          args:
            - --tee=snp
            - --owner=OWNER # EDIT: what `sottovec owner init` printed.
            - --listen=0.0.0.0:6333
            - --volume=/dev/orams
            - --format # A new claim may hold what its last user left.
            - --store=s3://BUCKET/PREFIX # EDIT
            - --etcd=https://etcd.example.com:2379 # EDIT
            - --etcd-ca=/etc/sottovec/etcd/ca.crt
            - --etcd-cert=/etc/sottovec/etcd/tls.crt
            - --etcd-key=/etc/sottovec/etcd/tls.key
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: AWS_REGION # EDIT, and add AWS_ENDPOINT_URL for a store that is not Amazon's.
              value: us-east-1
            # genpolicy copies a Secret's values into the policy, which is not secret. Give it
            # dummies, and allow these two names by allow_env_regex in its settings.
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: store, key: AWS_ACCESS_KEY_ID}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: store, key: AWS_SECRET_ACCESS_KEY}
          ports:
            - {name: channel, containerPort: 6333}
          # A locked node is alive. A needless restart would move its shards and lock it again.
          livenessProbe:
            httpGet: {path: /livez, port: channel}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: channel}
            periodSeconds: 5
            timeoutSeconds: 3
          # EDIT. Kata sizes the VM from the limits, and the launch measurement depends on its
          # count of vCPUs. Leave memory for the shards of one failed node.
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {cpu: "4", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [MKNOD, IPC_LOCK] # The second lets io_uring pin its buffers.
          volumeDevices:
            - {name: orams, devicePath: /dev/orams}
          volumeMounts:
            - {name: etcd, mountPath: /etc/sottovec/etcd, readOnly: true}
      volumes:
        - name: etcd
          secret: {secretName: etcd}
  volumeClaimTemplates:
    - metadata:
        name: orams
      spec:
        accessModes: [ReadWriteOnce]
        volumeMode: Block
        storageClassName: local-nvme # EDIT: every search waits for this device many times.
        resources:
          requests:
            storage: 200Gi # EDIT
