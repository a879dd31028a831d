# Where runs are kept. It is apart from the clusters, so that deleting one leaves the results.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: smoteopt-runs
spec:
  accessModes: [ReadWriteOnce] # only the head mounts it
  resources:
    requests:
      storage: 20Gi
