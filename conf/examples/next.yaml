# A Next.js app, after `next build`.
services:
  web:
    command: node_modules/.bin/next start
    listen: http://127.0.0.1:8000
