// The soak's site, on Express. releases.py says what it must do. It has no signal handler.
const fault = require('fs').readFileSync('express.fault', 'utf8');
if (fault === 'crash') throw new Error('this release cannot start');
const release = require('path').basename(process.cwd());
const express = require('express');

express()
  .use(express.raw({ type: () => true }), (request, response) => {
    console.log(`served ${request.query.id}`);
    const padding = '.'.repeat(Number(request.query.padding));
    response.status(fault ? 500 : 200).end(`${release} ${request.body.length ?? 0} ${padding}`);
  })
  .listen(process.env.PORT);
