async function hello(request) {
  return new Response(`hello ${request.headers.get('x-forwarded-for')} ${await request.text()}`);
}

export { hello as GET, hello as POST };
