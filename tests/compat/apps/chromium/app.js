// /render runs a page's script in Chromium, which refuses to start without its sandbox.
const { execFile } = require('child_process');
const fs = require('fs');
const http = require('http');
const os = require('os');
const { text } = require('stream/consumers');

function render(response) {
  const home = fs.mkdtempSync(`${os.tmpdir()}/render-`);
  const flags = ['--headless', '--disable-gpu', '--no-first-run', '--disable-background-networking',
    '--disable-component-update', '--disable-sync', '--host-resolver-rules=MAP * ~NOTFOUND', `--user-data-dir=${home}`];
  const page = 'data:text/html,<body onload="document.body.textContent = 6 * 7; document.body.removeAttribute(`onload`)">';
  const options = { env: { ...process.env, HOME: home }, timeout: 50000 };
  execFile('chromium', [...flags, '--dump-dom', page], options, (error, dom) => {
    fs.rmSync(home, { recursive: true, maxRetries: 5 });
    response.writeHead(error ? 500 : 200).end(error ? error.message : dom);
  });
}

http.createServer(async (request, response) => {
  if (request.url === '/render') render(response);
  else response.end(`hello ${request.socket.remoteAddress} ${await text(request)}`);
}).listen(process.env.PORT);
