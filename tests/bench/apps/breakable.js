// Answers 500 once its directory has a file `broken`.
const fs = require('fs');

require('http')
  .createServer((request, response) => response.writeHead(fs.existsSync('broken') ? 500 : 200).end())
  .listen(Number(process.env.PORT), '127.0.0.1');
