# The sidecar becomes the pod's main container.
- {op: test, path: /spec/template/spec/initContainers/1/name, value: contract-gateway}
- {op: add, path: /spec/template/spec/containers, value: []}
- {op: move, from: /spec/template/spec/initContainers/1, path: /spec/template/spec/containers/0}
- {op: remove, path: /spec/template/spec/containers/0/restartPolicy}
