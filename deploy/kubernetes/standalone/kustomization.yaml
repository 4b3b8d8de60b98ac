# The gateway as a service of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gateway.yaml]
components: [../sidecar]
patches:
  - path: main-container.yaml
    target: {kind: Deployment, name: contract-gateway}

# Replace each value that has "example" in it.
images:
  - name: kafka-contract-gateway
    newName: registry.example.com/kafka-contract-gateway
configMapGenerator:
  - name: contract-gateway
    literals:
      - CONTRACTS_FOLDER=contracts
      - GATEWAY_BOOTSTRAP=kafka.example.com:9092
      - GATEWAY_REGISTRY=https://schemas.example.com
  - name: contract-gateway-git
    literals:
      - GITSYNC_REPO=https://git.example.com/contracts.git
      - GITSYNC_REF=main
