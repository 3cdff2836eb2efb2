# An app that runs Chromium, as Puppeteer and Playwright do. Chromium's sandbox needs a user other than root.
services:
  web:
    command: node app.js
    listen: http://127.0.0.1:8000
    user: nobody
