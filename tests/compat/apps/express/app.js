const express = require('express');

express()
  .use(express.text({ type: () => true }))
  .all('/', (request, response) => response.send(`hello ${request.ip} ${request.method === 'POST' ? request.body : ''}`))
  .listen(process.env.PORT);
