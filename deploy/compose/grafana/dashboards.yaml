apiVersion: 1
providers:
  - name: contract-gateway
    type: file
    options:
      path: /etc/grafana/dashboards
