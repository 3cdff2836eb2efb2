# For an app written for PM2's wait_ready: it counts as ready once it calls process.send('ready').
services:
  web:
    command: node app.js
    workers: 4
    listen: http://127.0.0.1:8000
    ready: node-ipc
