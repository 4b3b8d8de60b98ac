# Adds git-sync and the gateway to each Deployment or StatefulSet with the label below.
# It needs the ConfigMaps that ../sidecar-example makes, and the Secret in docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: pod.yaml
    target:
      kind: Deployment|StatefulSet
      labelSelector: contract-gateway=enabled
