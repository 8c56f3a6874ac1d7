# For trying it out: the roles, one node each of Kafka, Valkey and PostgreSQL, and the demo app with a sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: groundwatch
resources: [../base, servers.yaml, app-with-sidecar.yaml]
configMapGenerator:
  - name: groundwatch
    behavior: merge
    literals:
      - GROUNDWATCH_REDIS=redis://valkey:6379/0
      - GROUNDWATCH_SAMPLE_RATE=1
secretGenerator:
  - name: groundwatch-store
    literals:
      - GROUNDWATCH_DATABASE=postgresql://groundwatch:groundwatch@postgres:5432/groundwatch
