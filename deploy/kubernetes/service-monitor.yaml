# Needs the Prometheus Operator. Add the labels that your Prometheus selects monitors by.

apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: spendgate
  labels:
    app.kubernetes.io/name: spendgate
spec:
  # Names the job "spendgate". The dashboard and the alerts take the gateways of a job to share one store.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: spendgate
      app.kubernetes.io/component: admin
  endpoints:
    - { port: admin, path: /metrics, interval: 15s }
