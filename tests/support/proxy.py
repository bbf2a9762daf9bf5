"""A TLS reverse proxy on loopback, which serves one server under one path and nothing else."""

import contextlib
import http.client
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_OWN_HEADERS = ("connection", "transfer-encoding", "content-length", "date", "server")


class _Handler(BaseHTTPRequestHandler):
    def forward(self):
        proxy = self.server
        if not f"{self.path.partition('?')[0]}/".startswith(f"{proxy.prefix}/"):
            self.send_error(404, "outside the prefix")
            return
        path, headers = self.path, dict(self.headers)
        if proxy.rewrites:
            path = "/" + path.removeprefix(proxy.prefix).removeprefix("/")
            del headers["Host"]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.closing(http.client.HTTPConnection(proxy.upstream)) as connection:
            connection.request(self.command, path, body, headers)
            answer = connection.getresponse()
            content = answer.read()
        self.send_response(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in _OWN_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = forward

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """With `rewrites` it removes the prefix, and names the upstream server in `Host`."""

    def __init__(self, folder, prefix):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.prefix, self.upstream, self.rewrites = prefix, "", False
        self.url = f"https://127.0.0.1:{self.server_port}{prefix}"
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", self.certificate]
        subprocess.run([*request.split(), *names], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)

    def handle_error(self, request, client_address):
        """A browser opens connections that it never uses."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
