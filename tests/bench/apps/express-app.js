// An ordinary Express app, with no signal handler.
const express = require('express');

const app = express();
app.get('/durum', (request, response) => response.json({ pid: process.pid }));
app.listen(Number(process.env.PORT), '127.0.0.1');
