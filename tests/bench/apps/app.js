// Answers as the worker's /durum does. It has no signal handler. With FORKS it is a cluster.
const cluster = require('cluster');
const http = require('http');

function answer(request, response) {
  const { pid } = process;
  const body = JSON.stringify({ pid, oduncSayaci: 0, isciler: [pid, pid, pid] });
  response.writeHead(200, { 'Content-Type': 'application/json; charset=utf-8', 'Content-Length': body.length });
  response.end(body);
}

if (process.env.FORKS && cluster.isPrimary) {
  for (let i = 0; i < Number(process.env.FORKS); i++) cluster.fork();
} else {
  http.createServer(answer).listen(Number(process.env.PORT), '127.0.0.1');
}
