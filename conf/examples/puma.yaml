# A Rack or Rails app on Puma in single mode. Kume runs the copies.
services:
  web:
    command: puma --environment production --port ${PORT}
    workers: 2
    listen: http://127.0.0.1:8000
