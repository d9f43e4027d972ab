"""HTTPS names for servers on loopback, by way of a proxy. The names are under `.invalid`, and are never looked up."""

import select
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

NAMES = ("away.invalid", "agent.invalid")


def _issue(folder, name, *more):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *key, "-days", "1", "-subj", f"/CN={name}", "-out", f"{name}.pem", *more]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@contextmanager
def tunnelling(folder, ports):
    """Gives the variables that lead a client's HTTPS to the port that `ports` has for each name."""
    _issue(folder, "authority", "-addext", "keyUsage=keyCertSign")
    names = "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key"]
    _issue(folder, "server", *signed, "-addext", "basicConstraints=CA:FALSE", "-addext", names)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem", folder / "server.key")

    class Handler(StreamRequestHandler):
        def handle(self):
            with suppress(OSError, IndexError, KeyError):
                port = ports[self.rfile.readline().split()[1].decode().removesuffix(":443")]
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                with (
                    tls.wrap_socket(self.connection, server_side=True) as client,
                    socket.create_connection(("127.0.0.1", port)) as server,
                ):
                    _relay(client, server)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
        authority = str(folder / "authority.pem")
        try:
            yield {
                "HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_address[1]}",
                "SSL_CERT_FILE": authority,
                "NODE_EXTRA_CA_CERTS": authority,
                # With no attempts, the C library asks no name server.
                "RES_OPTIONS": "attempts:0",
            }
        finally:
            proxy.shutdown()


def _relay(client, server):
    while True:
        for source in select.select([client, server], [], [])[0]:
            # More than a TLS record holds, so nothing stays unseen in the library's buffer.
            if not (data := source.recv(65536)):
                return
            (server if source is client else client).sendall(data)
