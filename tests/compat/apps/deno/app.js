export default {
  fetch: async (request, { remoteAddr }) => new Response(`hello ${remoteAddr.hostname} ${await request.text()}`),
};
