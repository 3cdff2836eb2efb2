// Prints how many of 30 clients connect by polling, move to a WebSocket, and get ten answers. None reconnects.
const { io } = require('socket.io-client');

async function converse() {
  const socket = io(`http://127.0.0.1:${process.argv[2]}`, { reconnection: false, forceNew: true });
  try {
    for (let turn = 0; turn < 10 || socket.io.engine.transport.name !== 'websocket'; turn++) {
      if (turn > 200 || (await socket.timeout(10000).emitWithAck('echo', turn)) !== turn) throw new Error('no answer');
      await new Promise((done) => setTimeout(done, 20));
    }
  } finally {
    socket.close();
  }
}

Promise.allSettled(Array.from({ length: 30 }, converse)).then((all) =>
  console.log(all.filter((each) => each.status === 'fulfilled').length));
