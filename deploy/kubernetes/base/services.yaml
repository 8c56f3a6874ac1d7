apiVersion: v1
kind: Service
metadata:
  name: groundwatch-receiver
spec:
  selector: {app.kubernetes.io/component: receiver}
  ports:
    - {name: http, port: 4318}
    - {name: grpc, port: 4317, appProtocol: grpc}
---
apiVersion: v1
kind: Service
metadata:
  name: groundwatch-pages
spec:
  selector: {app.kubernetes.io/component: monitor}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Every pod of every role, ready or not: an unready one has the most to tell.
apiVersion: v1
kind: Service
metadata:
  name: groundwatch-metrics
  labels: {app.kubernetes.io/component: metrics}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: groundwatch}
  ports:
    - {name: http, port: 4318}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: groundwatch
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: groundwatch, app.kubernetes.io/component: metrics}
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: groundwatch-tokens, key: GROUNDWATCH_ACCESS__READ_TOKEN}
