# An ASGI app, such as FastAPI's. Kume runs the copies, so uvicorn needs no --workers.
services:
  web:
    command: uvicorn --port ${PORT} app:app
    workers: 4
    listen: http://127.0.0.1:8000
