# The old Redis saves and ends before the new one starts, and connections wait meanwhile.
services:
  redis:
    command: redis-server --port ${PORT} --dir "${KUME_STATE_DIR}" --supervised auto
    listen: 6379
    ready: notify # it accepts while it loads its data, but answers with errors
    drain_timeout: 5s # pooled connections never end by themselves
