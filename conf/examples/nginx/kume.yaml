# nginx in front of a Node app. nginx keeps its connections to the app alive; because the app's listener is
# http://, a retiring worker ends them with `Connection: close`. nginx borrows its own socket the same way.
services:
  app:
    command: node app.js
    workers: 2
    listen: http://127.0.0.1:8001
  web:
    command: nginx -p . -c nginx.conf -e stderr
    listen: http://127.0.0.1:8000
    depends_on: [app]
