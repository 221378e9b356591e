# The coordinator, and an agent on each node that has the label ridgeline/agent.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [coordinator, cpu, nvidia, amd]
configMapGenerator:
  - {name: agent-engines, namespace: ridgeline, files: [engines.yaml]}
generatorOptions: {disableNameSuffixHash: true} # The Job finds it by name.
