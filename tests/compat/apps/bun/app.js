Bun.serve({
  fetch: async (request, server) => new Response(`hello ${server.requestIP(request).address} ${await request.text()}`),
});
