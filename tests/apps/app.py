"""The same answer through WSGI, ASGI and, when run, http.server. None handles a signal itself."""

import http.server
import os
import socketserver
import sys

BODY = b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\n" * 3


def application(environ, start_response):
    start_response("200 OK", [("Content-Length", str(len(BODY)))])
    return [BODY]


async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": BODY})


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        host, _port = self.client_address
        body = host.encode() if self.path == "/peer" else BODY
        self.send_response(500 if self.path == "/fail" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = socketserver.ForkingTCPServer if "fork" in sys.argv else http.server.ThreadingHTTPServer
    server(("", int(os.environ["PORT"])), Handler).serve_forever()
