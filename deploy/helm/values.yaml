# docs/kubernetes.md says how to install this.

# Required: the image that you have built from the Dockerfile.
image: ""
imagePullSecrets: []

server:
  # Off, for a server that runs elsewhere.
  enabled: true
  # A Secret with flopgate.env, and any file that it names.
  settingsSecret: flopgate-settings
  # A volume for SQLite, logs and artifacts. Empty, if the settings name PostgreSQL and S3.
  storage: 100Gi
  storageClassName: ""
  # Workers, and more servers than one, need PostgreSQL, S3 and Redis in the settings.
  replicas: 1
  workers: 0
  resources: {}

provisioner:
  enabled: true
  # Where the jobs run. It must exist, and should hold nothing else.
  namespace: flopgate-jobs
  # A Secret with the key `token`, from `flopgate token create`.
  tokenSecret: flopgate-runner
  # The server's address for the provisioner and the jobs' pods. By default, this chart's Service.
  server: ""
  # More for `flopgate runner`, such as [--label=h100, --slots=32].
  args: []
  # For the jobs' pods.
  podTemplate: {}
  # Lets it read why Kueue holds a job.
  kueue: false
  resources: {}
