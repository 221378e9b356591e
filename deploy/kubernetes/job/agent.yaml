# Holds a GPU only until no sweep needs it. Set `parallelism` to the count of nodes.
apiVersion: batch/v1
kind: Job
metadata:
  name: agent-job
spec:
  parallelism: 1
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app.kubernetes.io/name: ridgeline-agent, app.kubernetes.io/instance: job}
    spec:
      restartPolicy: OnFailure
      # An agent takes its node's name, and two on one node would disturb each other.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: ridgeline-agent}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: agent
          image: ridgeline-cuda
          args: [--name, $(NODE_NAME), --label, pool=job, --exit-when-idle, --idle-seconds, "30"]
          # With equal requests and limits, a static CPU manager gives it cores of its own.
          resources:
            limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 1}
