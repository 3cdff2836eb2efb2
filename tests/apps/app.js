// An ordinary server, with no signal handler. HOST and CLUSTER vary how it listens.
const cluster = require('cluster');
const http = require('http');

// It looks like a response head, so that an edit made in the wrong place shows.
const PIECE = 'HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\n';
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const server = http.createServer(async (request, response) => {
  const [, route, number] = request.url.split('/');
  if (route === 'pid') return response.end(`${process.pid}`);
  if (route === 'fail') return response.writeHead(500, { 'Content-Length': 6 }).end('failed');
  if (route === 'peer') return response.end(request.socket.remoteAddress);
  if (route === 'large') return response.end(PIECE.repeat(500000));
  if (route === 'stream') {
    response.write(PIECE);
    await sleep(Number(number));
    response.write(PIECE);
    return response.end(PIECE);
  }
  if (route === 'slow') await sleep(Number(number));
  response.end(PIECE.repeat(3));
});

server.on('upgrade', (request, socket) => {
  socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n');
  socket.pipe(socket);
});

if (process.env.CLUSTER && cluster.isPrimary) {
  cluster.fork();
  cluster.fork();
} else {
  server.listen(process.env.SOCKET ?? { port: process.env.PORT, host: process.env.HOST }, () => {
    if (cluster.isPrimary) process.send?.('ready');
  });
}
