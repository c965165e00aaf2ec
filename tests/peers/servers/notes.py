"""A Python SDK server with its own OAuth issuer. Its access tokens are short, and a refresh token works once."""

import secrets
import sys
import time

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

PORT = int(sys.argv[1])
URL = f"http://127.0.0.1:{PORT}"
TOKEN_SECONDS = 3
FORM = '<form method="post"><label>Person <input name="person"></label></form>'


class Issuer:
    def __init__(self):
        self.clients, self.logins, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.refreshed = []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.logins[params.state] = (client, params)
        return construct_redirect_uri(URL + "/login", state=params.state)

    async def load_authorization_code(self, _client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, _client, code):
        return self.issue(self.codes.pop(code.code))

    async def load_refresh_token(self, _client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, _client, token, _scopes):
        self.refreshed.append(token.subject)
        return self.issue(self.refresh.pop(token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.refresh.pop(token.token, None)

    def issue(self, grant):
        about = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        access = AccessToken(token=secrets.token_hex(), expires_at=int(time.time()) + TOKEN_SECONDS + 1, **about)
        refresh = RefreshToken(token=secrets.token_hex(), **about)
        self.access[access.token] = access
        self.refresh[refresh.token] = refresh
        return OAuthToken(access_token=access.token, refresh_token=refresh.token, expires_in=TOKEN_SECONDS)


issuer = Issuer()
auth = AuthSettings(
    issuer_url=URL,
    resource_server_url=URL + "/mcp",
    validate_token_resource=True,
    required_scopes=["notes"],
    client_registration_options=ClientRegistrationOptions(enabled=True),
    revocation_options=RevocationOptions(enabled=True),
)
server = MCPServer("notes", auth_server_provider=issuer, auth=auth, log_level="WARNING")


@server.tool()
def whoami() -> str:
    """Say whose account this is."""
    return get_access_token().subject


@server.custom_route("/login", ["GET", "POST"])
async def login(request):
    if request.method == "GET":
        return HTMLResponse(FORM)
    client, params = issuer.logins.pop(request.query_params["state"])
    code = AuthorizationCode(
        code=secrets.token_hex(),
        client_id=client.client_id,
        expires_at=time.time() + 60,
        subject=(await request.form())["person"],
        **params.model_dump(exclude={"state"}),
    )
    issuer.codes[code.code] = code
    back = construct_redirect_uri(str(params.redirect_uri), code=code.code, state=params.state, iss=URL)
    return RedirectResponse(back, 303)


@server.custom_route("/books", ["GET"])
async def books(_request):
    connected = sorted(token.subject for token in issuer.refresh.values())
    return JSONResponse({"refreshed": issuer.refreshed, "connected": connected})


server.run("streamable-http", port=PORT)
