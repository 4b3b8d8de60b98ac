apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels: {contract-gateway: enabled}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop}
    spec:
      # The gateway is told to stop only once the application has ended. This is 30 s for the
      # application, 15 s for the gateway, and 5 s to spare.
      terminationGracePeriodSeconds: 50
      containers:
        - name: shop
          image: registry.example.com/shop:1.0.0
          env:
            - {name: CONTRACT_GATEWAY_URL, value: "http://127.0.0.1:8081"}
            - name: CONTRACT_GATEWAY_TOKEN
              valueFrom: {secretKeyRef: {name: contract-gateway, key: http-token}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: shop}
