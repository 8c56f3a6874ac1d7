# The dashboards as ConfigMaps, with the label that kube-prometheus-stack's Grafana looks for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true
  labels: {grafana_dashboard: "1"}
configMapGenerator:
  - {name: groundwatch-dashboard-apps, files: [json/groundwatch-apps.json]}
  - {name: groundwatch-dashboard-app, files: [json/groundwatch-app.json]}
  - {name: groundwatch-dashboard-pipeline, files: [json/groundwatch-pipeline.json]}
