# A standing cluster for `ray job submit`. Apply volume.yaml first, and set your own `image`.
# Needs KubeRay operator 1.6.0 or later: earlier ones call `wget`, which the image lacks.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: smoteopt
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 120
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # the head's cores are for the entry point and the driver actors
    template:
      spec:
        securityContext:
          runAsNonRoot: true
          fsGroup: 1000
        containers:
          - name: head
            image: smoteopt:0.1.0
            envFrom:
              - secretRef:
                  name: smoteopt-s3
                  optional: true
            resources:
              requests: { cpu: "2", memory: 8Gi }
              limits: { cpu: "2", memory: 8Gi }
            volumeMounts:
              - { name: runs, mountPath: /runs }
        volumes:
          - name: runs
            persistentVolumeClaim:
              claimName: smoteopt-runs
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          securityContext:
            runAsNonRoot: true
          containers:
            - name: worker
              image: smoteopt:0.1.0
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { cpu: "4", memory: 8Gi }
