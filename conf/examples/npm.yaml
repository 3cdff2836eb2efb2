# The socket reaches the app through npm and its shell. Each worker also pays for an npm process, which
# `command: node app.js` would spare.
services:
  web:
    command: npm start
    workers: 4
    listen: http://127.0.0.1:8000
