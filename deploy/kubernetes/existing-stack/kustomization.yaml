# For a team that runs Kafka, a Collector and kube-prometheus-stack: it adds only groundwatch.
# Change the addresses, the topic names and the release's name to yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: groundwatch
resources: [../base, ../../../dashboards]
labels:
  - pairs: {release: kube-prometheus-stack}  # Its Prometheus takes only the monitors and rules that carry this.
configMapGenerator:
  - name: groundwatch
    behavior: merge
    literals:
      - GROUNDWATCH_PUBLIC_URL=https://groundwatch.example.com
      - GROUNDWATCH_KAFKA=kafka-bootstrap.kafka.svc:9092
      - GROUNDWATCH_KAFKA__CREATE_TOPICS=false
      - GROUNDWATCH_KAFKA__SPANS_TOPIC=observability.groundwatch.spans
      - GROUNDWATCH_KAFKA__INTERACTIONS_TOPIC=observability.groundwatch.interactions
      - GROUNDWATCH_KAFKA__EVALUATIONS_TOPIC=observability.groundwatch.evaluations
      - GROUNDWATCH_KAFKA__DEAD_LETTERS_TOPIC=observability.groundwatch.dead-letters
  - name: groundwatch-collector-pipeline
    files: [collector-pipeline.yaml]
    options: {disableNameSuffixHash: true}
replacements:
  - source: {kind: ConfigMap, name: groundwatch, fieldPath: data.GROUNDWATCH_KAFKA}
    targets:
      - {select: {kind: ScaledObject}, fieldPaths: [spec.triggers.0.metadata.bootstrapServers]}
  - source: {kind: ConfigMap, name: groundwatch, fieldPath: data.GROUNDWATCH_KAFKA__INTERACTIONS_TOPIC}
    targets:
      - {select: {kind: ScaledObject}, fieldPaths: [spec.triggers.0.metadata.topic]}
