# A training job that reports to the Kafka of examples/strimzi, from the same namespace.
# Replace the image, which needs `pip install .` of this repository, and the entry point.
#
# The variables are set on the pods and not in a runtime environment, so every actor has them, however it is started.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: swe-32b
spec:
  entrypoint: python train.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              image: your-trainer:1.0
              resources:
                limits: {cpu: "4", memory: 16Gi}
              env: &env
                - {name: ROLLOUTWATCH_RUN, value: swe-32b}
                # KubeRay makes a new cluster for each launch, so steps redone after a restart replace the earlier ones.
                - name: ROLLOUTWATCH_ATTEMPT
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['ray.io/cluster']"}
                - {name: ROLLOUTWATCH_BROKERS, value: "rollouts-kafka-bootstrap:9093"}
                - {name: ROLLOUTWATCH_SASL_USERNAME, value: rolloutwatch-worker}
                - {name: ROLLOUTWATCH_SASL_PASSWORD_FILE, value: /etc/rolloutwatch/password}
                - {name: ROLLOUTWATCH_TLS_CA_FILE, value: /etc/rolloutwatch/ca.crt}
                - {name: ROLLOUTWATCH_DIR, value: /var/spool/rolloutwatch}
              volumeMounts: &mounts
                - {name: rolloutwatch-secrets, mountPath: /etc/rolloutwatch, readOnly: true}
                - {name: rolloutwatch-spool, mountPath: /var/spool/rolloutwatch}
          volumes: &volumes
            # Optional, so that a missing Secret costs the monitoring and not the job.
            - name: rolloutwatch-secrets
              projected:
                sources:
                  - secret: {name: rolloutwatch-worker, optional: true, items: [{key: password, path: password}]}
                  - secret: {name: rollouts-cluster-ca-cert, optional: true, items: [{key: ca.crt, path: ca.crt}]}
            # Samples wait here while Kafka is away. It has no sizeLimit, because reaching one evicts the pod.
            - name: rolloutwatch-spool
              emptyDir: {}
    workerGroupSpecs:
      - groupName: rollouts
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: your-trainer:1.0
                resources:
                  limits: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "8"}
                env: *env
                volumeMounts: *mounts
            volumes: *volumes
