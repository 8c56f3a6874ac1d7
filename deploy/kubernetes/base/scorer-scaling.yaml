# Needs KEDA. More scorers help until the judge's quota is used up, and never beyond the partitions.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: groundwatch-scorer
spec:
  scaleTargetRef: {name: groundwatch-scorer}
  minReplicaCount: 1
  maxReplicaCount: 12
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.groundwatch.svc:9092
        consumerGroup: groundwatch-scorer
        topic: groundwatch_interactions
        lagThreshold: "300"
        offsetResetPolicy: earliest
