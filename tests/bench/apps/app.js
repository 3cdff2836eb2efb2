// Answers as the worker's /durum does, after DELAY_MS. It has no signal handler. With FORKS it is a cluster.
const cluster = require('cluster');
const http = require('http');

const delay = Number(process.env.DELAY_MS ?? 0);

function answer(response) {
  const { pid } = process;
  const body = JSON.stringify({ pid, oduncSayaci: 0, isciler: [pid, pid, pid] });
  response.writeHead(200, { 'Content-Type': 'application/json; charset=utf-8', 'Content-Length': body.length });
  response.end(body);
}

if (process.env.FORKS && cluster.isPrimary) {
  for (let i = 0; i < Number(process.env.FORKS); i++) cluster.fork();
} else {
  http
    .createServer((request, response) => (delay ? setTimeout(answer, delay, response) : answer(response)))
    .listen(Number(process.env.PORT), '127.0.0.1');
}
