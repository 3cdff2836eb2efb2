# A Rust server on tokio that binds $PORT. One worker uses every core. Link it dynamically, as cargo does by default.
services:
  web:
    command: ./server
    listen: http://127.0.0.1:8000
