# What every workload shares. Name your registry here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: ridgeline
images:
  - {name: ridgeline, newName: registry.example.com/ridgeline, newTag: 0.3.0}
  - {name: ridgeline-cuda, newName: registry.example.com/ridgeline, newTag: 0.3.0-cuda}
patches:
  - target: {kind: StatefulSet|DaemonSet|Job}
    patch: |-
      - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
      - {op: add, path: /spec/template/spec/enableServiceLinks, value: false}
      - op: add
        path: /spec/template/spec/securityContext
        value:
          runAsNonRoot: true
          runAsUser: 7411
          runAsGroup: 7411
          fsGroup: 7411
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
          # On AMD nodes, the ids that the groups `video` and `render` have there.
          supplementalGroups: [44, 109]
      - op: add
        path: /spec/template/spec/containers/0/securityContext
        value:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
