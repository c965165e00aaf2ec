"""A company's OAuth issuer. A token's audience is the resource that the client asks for.

A client's own credentials give the subject "robot". In a browser, a person is whoever they say they are.
A token exchange is passed on to RELAY_TO, with RELAY_TOKEN in place of an ID token of this issuer.
"""

import base64
import hashlib
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

URL = f"http://127.0.0.1:{sys.argv[1]}"
KEY = rsa.generate_private_key(65537, 2048)
# Who has logged in, by the PKCE challenge of their login.
PEOPLE = {}
METADATA = {
    "issuer": URL,
    "authorization_endpoint": URL + "/authorize",
    "token_endpoint": URL + "/token",
    "jwks_uri": URL + "/keys",
    "response_types_supported": ["code"],
    "subject_types_supported": ["public"],
    "id_token_signing_alg_values_supported": ["RS256"],
    "grant_types_supported": ["client_credentials", "authorization_code"],
    "token_endpoint_auth_methods_supported": ["client_secret_basic"],
}


class Issuer(BaseHTTPRequestHandler):
    def answer(self, body):
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        if self.path.startswith("/authorize"):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b'<form method="post" action=""><label>Employee <input name="login"></label></form>')
            return
        keys = {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "1"}]}
        self.answer({"/.well-known/openid-configuration": METADATA, "/keys": keys}.get(self.path))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path.startswith("/authorize"):
            login = dict(parse_qsl(urlsplit(self.path).query))
            PEOPLE[login["code_challenge"]] = form["login"], login.get("nonce")
            self.send_response(303)
            self.send_header("Location", f"{login['redirect_uri']}?{urlencode({'code': 1, 'state': login['state']})}")
            self.end_headers()
            return
        if "subject_token" in form:
            jwt.decode(form["subject_token"], KEY.public_key(), ["RS256"], audience=form["client_id"])
            form["subject_token"] = os.environ["RELAY_TOKEN"]
            self.answer(httpx.post(os.environ["RELAY_TO"], data=form).json())
            return
        audience = form.get("resource") or form["client_id"]
        claims = {"iss": URL, "sub": "robot", "aud": audience, "exp": int(time.time()) + 600, "scope": "sum"}
        if "code_verifier" in form:
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            person, claims["nonce"] = PEOPLE.pop(base64.urlsafe_b64encode(digest).decode().rstrip("="))
            subject = hashlib.sha256(person.encode()).hexdigest()[:20] if "OPAQUE_SUBJECTS" in os.environ else person
            claims |= {"sub": subject, "email": f"{person}@example.com", "scope": "openid", "groups": ["staff"]}
        token = jwt.encode(claims, KEY, "RS256", {"kid": "1"})
        self.answer({"access_token": token, "id_token": token, "token_type": "Bearer"})


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Issuer).serve_forever()
