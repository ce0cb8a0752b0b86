{{- $own := .Values.provisioner }}
{{- if $own.enabled }}
{{- $service := printf "http://%s-server.%s.svc" .Release.Name .Release.Namespace }}
{{- $server := $own.server | default (ternary $service "" .Values.server.enabled) }}
{{- $template := toYaml $own.podTemplate }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-pod-template
data:
  pod.yaml: {{ quote $template }}
---
{{ include "flopgate.deployment" (dict "root" $ "name" "provisioner" "replicas" 1 "resources" $own.resources "annotations" (dict "flopgate/pod-template" (sha256sum $template))) }}
          args:
            - runner
            - {{ print "--name=" .Release.Name | quote }}
            - {{ print "--kubernetes=" $own.namespace | quote }}
            - {{ print "--kubernetes-image=" .Values.image | quote }}
            - --kubernetes-template=/template/pod.yaml
            {{- range $own.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: FLOPGATE_SERVER, value: {{ required "Set provisioner.server." $server | quote }}}
            - {name: FLOPGATE_RUNNER_TOKEN_FILE, value: /token/token}
            # The image sets these, and the doctor would take the pod for a server.
            - {name: FLOPGATE_DATA_DIR, value: ""}
            - {name: FLOPGATE_HOST, value: ""}
          volumeMounts:
            - {name: token, mountPath: /token, readOnly: true}
            - {name: template, mountPath: /template, readOnly: true}
      serviceAccountName: {{ .Release.Name }}-provisioner
      volumes:
        - {name: token, secret: {secretName: {{ quote $own.tokenSecret }}, defaultMode: 0440}}
        - {name: template, configMap: {name: {{ .Release.Name }}-pod-template}}
{{- end }}
