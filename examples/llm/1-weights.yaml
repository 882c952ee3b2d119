# A folder of this machine that holds the models. Change the path to your own, and allow it:
#   kubectl -n knative-serving patch configmap config-features \
#     -p '{"data": {"kubernetes.podspec-volumes-hostpath": "enabled"}}'
apiVersion: v1
kind: PersistentVolume
metadata:
  name: models
spec:
  capacity:
    storage: 500Gi
  accessModes: [ReadOnlyMany]
  hostPath:
    path: /srv/models
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: models
spec:
  volumeName: models
  accessModes: [ReadOnlyMany]
  resources:
    requests:
      storage: 500Gi
