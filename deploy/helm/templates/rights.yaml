{{- $own := .Values.provisioner }}
{{- if $own.enabled }}
{{- if eq $own.namespace .Release.Namespace }}
{{- fail "Give the jobs a namespace of their own: who may make a Job can read every Secret beside it." }}
{{- end }}
{{- $account := print .Release.Name "-provisioner" }}
{{- $name := print .Release.Namespace "-" $account }}
{{- $subject := dict "kind" "ServiceAccount" "name" $account "namespace" .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ quote $own.namespace }}}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  {{- if $own.kueue }}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote $own.namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ toJson $subject }}]
{{- /* It looks at the nodes only if the pod template does not say how many GPUs a job may get. */}}
{{- if not (regexMatch "\"(limits|requests)\":[{][^{}]*\"(nvidia|amd)[.]com/gpu\":" (toJson $own.podTemplate)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- end }}
