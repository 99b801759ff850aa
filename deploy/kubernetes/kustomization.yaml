# The nodes, under Confidential Containers. Change every line that is marked EDIT. etcd and the
# object store are not included. An API server has checked these files, but no pod has run from them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sottovec
resources:
  - namespace.yaml
  - services.yaml
  - nodes.yaml
  - disruption-budget.yaml
  - network-policy.yaml
images:
  - name: sottovec
    # EDIT: the owner's build. A tag would let the registry choose the code.
    newName: REGISTRY/sottovec
    digest: sha256:DIGEST
