# A pod template for `flopgate runner --kubernetes-template`. docs/kubernetes.md explains it.
apiVersion: v1
kind: Pod
metadata:
  labels:
    kueue.x-k8s.io/queue-name: ci
spec:
  nodeSelector:
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  imagePullSecrets:
    - name: registry
  containers:
    - name: job
      resources:
        limits: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 8}
      volumeMounts:
        - {name: shm, mountPath: /dev/shm}
    - name: runner
      resources:
        limits: {cpu: 2, memory: 2Gi}
  volumes:
    - name: shm
      emptyDir: {medium: Memory, sizeLimit: 32Gi}
