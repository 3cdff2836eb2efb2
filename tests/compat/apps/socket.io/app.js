const server = require('http').createServer(async (request, response) => {
  let body = '';
  for await (const piece of request) body += piece;
  response.end(`hello ${request.headers['x-forwarded-for'] || request.socket.remoteAddress} ${body}`);
});
require('socket.io')(server).on('connection', (socket) => socket.on('echo', (text, answer) => answer(text)));
server.listen(process.env.PORT, '127.0.0.1');
