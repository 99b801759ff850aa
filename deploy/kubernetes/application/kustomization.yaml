# An application with the proxy beside it. The proxy sees every query in the clear, so this belongs
# in a cluster that the client trusts, and not in that of the nodes. It needs Kubernetes 1.29.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: application
resources:
  - application.yaml
# The proxy reads its policy once. A changed one gets a new name, which restarts the pods.
configMapGenerator:
  - name: sottovec-policy
    files: [policy.toml]
images: # EDIT both.
  - name: application
    newName: REGISTRY/application
  - name: sottovec
    newName: REGISTRY/sottovec
    digest: sha256:DIGEST
