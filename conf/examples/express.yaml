# An Express app that calls listen(process.env.PORT). It needs no signal handler.
services:
  web:
    command: node app.js
    workers: 2
    listen: http://127.0.0.1:8000
