# It is a Go program, so it runs behind the proxy. Only one copy can have the data, so during a restart requests wait.
services:
  prometheus:
    command: >-
      prometheus --config.file=prometheus.yml --storage.tsdb.path=${KUME_STATE_DIR}
      --web.listen-address=127.0.0.1:${PORT}
    listen: http://127.0.0.1:8000
    overlap: false
    ready: {http: /-/ready}
