# The roles alone. docs/deploying.md lists the secrets that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [roles.yaml, services.yaml, prometheus-rule.yaml, scorer-scaling.yaml]
patches:
  - {path: every-role.yaml, target: {kind: Deployment}}
labels:
  - {pairs: {app.kubernetes.io/name: groundwatch}, includeSelectors: true}
configMapGenerator:
  - name: groundwatch
    literals:
      - GROUNDWATCH_HOST=0.0.0.0
      - GROUNDWATCH_PUBLIC_URL=http://localhost:8080
      - GROUNDWATCH_KAFKA=kafka.groundwatch.svc:9092
