{{/* A Deployment up to its container's own keys. Takes root, name, replicas and resources. */}}
{{- define "flopgate.deployment" -}}
{{- $labels := dict "app.kubernetes.io/instance" .root.Release.Name "app.kubernetes.io/component" .name -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .root.Release.Name }}-{{ .name }}
spec:
  replicas: {{ .replicas }}
  # Two versions must not share a database, nor two provisioners a token.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ toJson (.annotations | default dict) }}
    spec:
      # A Service's variables would begin with FLOPGATE_, as the settings do.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .name }}
          image: {{ required "Set image to the one that you have built." .root.Values.image | quote }}
          resources: {{ toJson .resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
