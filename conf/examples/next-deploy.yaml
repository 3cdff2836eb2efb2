# A Next.js app, built in releases/NAME and deployed with `supervisor deploy releases/NAME`.
# nginx serves the hashed files of every release, so a page finds its scripts whichever release it came from.
services:
  assets: # adds hard links to static/, so no file is ever seen half written
    dir: current
    type: oneshot
    command: cp --recursive --link --force .next/static ../..

  web:
    dir: current
    command: node_modules/.bin/next start --hostname 127.0.0.1
    workers: 2
    listen: http://127.0.0.1:8001
    health: {http: /up}
    depends_on: assets

  front:
    command: nginx -p . -c next-deploy.conf -e stderr
    listen: http://127.0.0.1:8000
    after: web
