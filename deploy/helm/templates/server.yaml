{{- $server := .Values.server }}
{{- if $server.enabled }}
{{- if and $server.storage (or (int $server.workers) (gt (int $server.replicas) 1)) }}
{{- fail "Several processes cannot share the volume. Name PostgreSQL, S3 and Redis in the settings, and empty server.storage." }}
{{- end }}
{{- range $name, $replicas := dict "server" $server.replicas "worker" $server.workers }}
{{- if int $replicas }}
---
{{ include "flopgate.deployment" (dict "root" $ "name" $name "replicas" $replicas "resources" $server.resources) }}
          {{- if eq $name "server" }}
          args: [serve]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          {{- else }}
          args: [worker]
          {{- end }}
          env:
            - {name: FLOPGATE_ENV_FILE, value: /settings/flopgate.env}
            - {name: FLOPGATE_PORT, value: "8080"}
          volumeMounts:
            - {name: settings, mountPath: /settings, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      automountServiceAccountToken: false
      volumes:
        - {name: settings, secret: {secretName: {{ quote $server.settingsSecret }}, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
        {{- if $server.storage }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $.Release.Name }}-data}}
        {{- else }}
        - {name: data, emptyDir: {}}
        {{- end }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server
spec:
  selector:
    app.kubernetes.io/instance: {{ quote .Release.Name }}
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: 80, targetPort: http}
{{- if $server.storage }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-data
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $server.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $server.storage }}}
{{- end }}
{{- end }}
