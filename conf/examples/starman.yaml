# A PSGI app on Starman. Each of its processes serves one connection at a time.
services:
  web:
    command: starman --workers 8 --listen 127.0.0.1:${PORT} app.psgi
    listen: http://127.0.0.1:8000
