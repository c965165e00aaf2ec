-- Each row is one person's, or the gateway's, account at one upstream.
CREATE TABLE accounts (
    -- A hash of the upstream's name and URL, and of the owner's credential.
    id TEXT PRIMARY KEY,
    upstream TEXT NOT NULL,
    -- It is empty for the gateway's own account.
    caller TEXT NOT NULL,
    -- It is random for each login, and 0 once the issuer has revoked that.
    login BIGINT NOT NULL,
    tokens TEXT NOT NULL,
    -- The scopes that the next login asks for, with spaces between them.
    wanted_scopes TEXT NOT NULL,
    version BIGINT NOT NULL,
    -- Until then, in milliseconds since 1970, one process is refreshing the tokens.
    leased_until BIGINT NOT NULL
);
CREATE INDEX accounts_by_login ON accounts (login);

-- Links, logins under way and registered clients, each encrypted and with an end.
CREATE TABLE notes (
    id TEXT PRIMARY KEY,
    content TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX notes_by_expiry ON notes (expires_at);
