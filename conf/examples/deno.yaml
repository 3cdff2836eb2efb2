# A module for `deno serve`.
services:
  web:
    command: deno serve --port ${PORT} app.js
    workers: 2
    listen: http://127.0.0.1:8000
