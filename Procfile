web: flopgate serve --host 0.0.0.0 --port ${PORT:-8080}
worker: flopgate worker
