"""A webhook and a mail server on loopback, which can be slow, down or refusing."""

import base64
import email
import email.policy
import http.server
import json
import socketserver
import ssl
import threading

from .basics import free_port


class Receiver(socketserver.ThreadingTCPServer):
    """It is down until `up`. `tls` is a certificate, as `status_port.certificate` gives it."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, handler, tls=None):
        self.port, self.received, self.attempts, self.context = free_port(), [], 0, None
        self.answering, self._thread = threading.Event(), None
        self.answering.set()
        if tls:
            self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.context.load_cert_chain(tls["cert"], tls["key"])
        super().__init__(("127.0.0.1", self.port), handler, bind_and_activate=False)

    def up(self):
        self.server_bind()
        self.server_activate()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.02,))
        self._thread.start()
        return self

    def close(self):
        self.answering.set()
        if self._thread:
            self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that rejects the certificate is no error here."""


class WebhookHandler(http.server.BaseHTTPRequestHandler):
    def setup(self):
        if self.server.context:
            self.request = self.server.context.wrap_socket(self.request, server_side=True)
        super().setup()

    def do_POST(self):
        hook, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        hook.attempts += 1
        hook.answering.wait(120)
        status = hook.refusals.pop(0) if hook.refusals else 200
        if status == 200:
            hook.last_request = self
            hook.received.append(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.path.encode())  # as an error page might

    def log_message(self, *_):
        pass


class Webhook(Receiver):
    SECRET = "hunter2"

    def __init__(self, tls=None):
        super().__init__(WebhookHandler, tls)
        self.refusals = []  # statuses for the next requests
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}/hooks/{self.SECRET}%2Fx?key={self.SECRET}"

    def kinds(self, service=None):
        return [alert["kind"] for alert in self.received if service in (None, alert["service"])]


class MailHandler(socketserver.StreamRequestHandler):
    def say(self, line):
        self.wfile.write(line.encode() + b"\r\n")

    def start_tls(self):
        self.request = self.server.context.wrap_socket(self.request, server_side=True)
        self.setup()

    def handle(self):
        server, recipients, login = self.server, [], None
        server.attempts += 1
        server.answering.wait(120)
        if server.implicit_tls:
            self.start_tls()
        self.say("220 test")
        while line := self.rfile.readline().decode().strip():
            verb, _, rest = line.partition(" ")
            encrypted = isinstance(self.request, ssl.SSLSocket)
            if verb == "EHLO":
                self.say("250-test\r\n250 AUTH PLAIN")
            elif verb == "STARTTLS":
                self.say("220 go on" if server.context else "502 no")
                if server.context:
                    self.start_tls()
            elif verb == "AUTH":
                login = base64.b64decode(rest.split()[1]).decode().split("\0")[1:]
                server.logins.append((login, encrypted))
                self.say("235 welcome" if login == server.login else f"535 wrong: {login}")
            elif verb == "RCPT":
                recipients.append(rest.partition("<")[2][:-1])
                self.say(server.refusals.pop(0) if server.refusals else "250 ok")
            elif verb == "DATA":
                self.say("354 go on")
                text = b"".join(iter(lambda: self.rfile.readline() or b".\r\n", b".\r\n"))
                message = email.message_from_bytes(text, policy=email.policy.default)
                message.recipients, message.encrypted = recipients, encrypted
                server.received.append(message)
                self.say("250 taken")
            else:
                self.say("221 bye" if verb == "QUIT" else "250 ok")


class MailServer(Receiver):
    def __init__(self, tls=None, implicit_tls=False, login=None):
        super().__init__(MailHandler, tls)
        self.implicit_tls, self.login, self.logins = implicit_tls, login, []
        self.refusals = []  # answers to the next recipients
