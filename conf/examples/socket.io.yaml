# A client's first requests must all reach the same worker.
services:
  web:
    command: node app.js
    workers: 3
    listen: {address: "http://127.0.0.1:8000", sticky: true}
