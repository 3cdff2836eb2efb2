# Four copies of an app that calls listen(process.env.PORT), or listen(8000). It needs no signal handler.
services:
  web:
    command: node app.js
    workers: 4
    listen: http://127.0.0.1:8000
