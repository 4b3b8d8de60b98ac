apiVersion: apps/v1
kind: Deployment
metadata:
  name: contract-gateway
  labels: {contract-gateway: enabled}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: contract-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: contract-gateway}
    # The containers and volumes come from ../sidecar/pod.yaml.
    spec:
      # The gateway takes up to 15 s to stop, and git-sync stops after it.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # A Service named gateway-kafka, say, would set variables that read as the gateway's own.
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: contract-gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: contract-gateway
spec:
  selector: {app.kubernetes.io/name: contract-gateway}
  ports:
    - {name: http, port: 8081, targetPort: gateway-http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: contract-gateway
spec:
  maxUnavailable: 1
  # Pods that cannot start must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: contract-gateway}
