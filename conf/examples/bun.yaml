# Bun.serve listens on $PORT by itself.
services:
  web:
    command: bun app.js
    workers: 2
    listen: http://127.0.0.1:8000
