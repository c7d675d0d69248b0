"""An HTTP server that prints its port, compresses a page for each request and leaks as it does."""
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = " ".join(map(str, range(20000))).encode()
leaked = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        leaked.append(bytearray(8192))
        body = zlib.compress(PAGE)
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
