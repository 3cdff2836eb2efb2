// A server that does what every manager's manual asks: it takes a socket from systemd or supervisord, tells PM2 when
// it is ready, and finishes its requests when it is stopped. It answers with the name of its release, after 15 ms.
// The release `crashing` does not start, and `failing` answers 500. A file in /run/workers shows when it began to serve.
const fs = require('fs');
const http = require('http');

const release = fs.readFileSync('RELEASE', 'utf8');
if (release === 'crashing') throw new Error('this release crashes');

const server = http.createServer((request, response) => {
  setTimeout(() => {
    if (!server.listening) response.setHeader('Connection', 'close');
    response.statusCode = release === 'failing' ? 500 : 200;
    response.end(release);
  }, 15);
});

function address({ LISTEN_FDS, SUPERVISOR_ENABLED, PORT }) {
  if (LISTEN_FDS) return { fd: 3 };
  if (SUPERVISOR_ENABLED) return { fd: 0 };
  return { host: '127.0.0.1', port: Number(PORT) };
}

server.listen(address(process.env), () => {
  fs.writeFileSync(`/run/workers/${process.pid}`, '');
  process.send?.('ready');
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => server.close(() => process.exit(0)));
