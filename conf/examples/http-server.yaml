# Python's own file server, on the folder `public`.
services:
  web:
    command: python3 -m http.server --directory public ${PORT}
    workers: 2
    listen: http://127.0.0.1:8000
