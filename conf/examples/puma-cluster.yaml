# Puma in cluster mode: it loads the app once, and forks its own processes.
services:
  web:
    command: puma --environment production --port ${PORT} --workers 2 --preload
    listen: http://127.0.0.1:8000
