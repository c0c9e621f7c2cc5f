"""Stands in for Launchpad, a key server and the repositories, on the loopback of a machine that has no network."""

import os
import ssl
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        if path.startswith("/pks/lookup"):
            path = "/pks/" + path.split("0x")[1].split("&")[0]
        return super().translate_path(path)


os.chdir("/srv/www")
plain, secure = (ThreadingHTTPServer(("127.0.0.1", port), Handler) for port in (80, 443))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/srv/tls.crt", "/srv/tls.key")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever).start()
plain.serve_forever()
