# A server, a worker, PostgreSQL and Valkey. docs/operating.md says how to start them.
x-flopgate: &flopgate
  build: .
  env_file: flopgate.env
  environment:
    FLOPGATE_DATABASE_URL: postgresql://flopgate:${POSTGRES_PASSWORD:?put it in .env}@postgres/flopgate
    FLOPGATE_REDIS_URL: redis://valkey:6379
    FLOPGATE_DATA_DIR: /data
    FLOPGATE_HOST: 0.0.0.0
    FLOPGATE_PORT: "8080"
  volumes:
    - data:/data
  depends_on:
    postgres: {condition: service_healthy}
    valkey: {condition: service_started}
  restart: unless-stopped

services:
  server:
    <<: *flopgate
    ports:
      - 127.0.0.1:8080:8080 # for the TLS proxy on this machine
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen("http://127.0.0.1:8080/healthz")

  worker:
    <<: *flopgate
    command: worker

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: flopgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that fills a new database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, flopgate]
      interval: 5s
      retries: 12
    restart: unless-stopped

  valkey:
    image: valkey/valkey:8
    command: [valkey-server, --save, ""] # It holds nothing worth keeping.
    restart: unless-stopped

volumes:
  data:
  postgres:
