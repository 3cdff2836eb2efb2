# Go bypasses libc, so the program takes descriptor 3 and drains itself. Build it first: go build -o app main.go
services:
  web:
    command: ./app
    workers: 2
    listen: http://127.0.0.1:8000
    pass: activation
