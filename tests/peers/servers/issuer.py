"""An OAuth issuer with one grant, client credentials. A token's audience is the resource that the client asks for."""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

URL = f"http://127.0.0.1:{sys.argv[1]}"
KEY = rsa.generate_private_key(65537, 2048)
METADATA = {
    "issuer": URL,
    "authorization_endpoint": URL + "/authorize",
    "token_endpoint": URL + "/token",
    "jwks_uri": URL + "/keys",
    "response_types_supported": ["code"],
    "subject_types_supported": ["public"],
    "id_token_signing_alg_values_supported": ["RS256"],
    "grant_types_supported": ["client_credentials"],
    "token_endpoint_auth_methods_supported": ["client_secret_basic"],
}


class Issuer(BaseHTTPRequestHandler):
    def answer(self, body):
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        keys = {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "1"}]}
        self.answer({"/.well-known/openid-configuration": METADATA, "/keys": keys}.get(self.path))

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        claims = {"iss": URL, "sub": "robot", "aud": form["resource"][0], "exp": int(time.time()) + 60, "scope": "sum"}
        self.answer({"access_token": jwt.encode(claims, KEY, "RS256", {"kid": "1"}), "token_type": "Bearer"})


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Issuer).serve_forever()
