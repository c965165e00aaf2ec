-- Times are in milliseconds since 1970.

-- Each row is a call that a rule wants approved.
CREATE TABLE approvals (
    space TEXT NOT NULL,
    id TEXT NOT NULL,
    caller TEXT NOT NULL,
    -- A keyed hash of the caller, the tool and the arguments, by which the same call finds this row.
    -- It is NULL once the call has been sent, or has been told of its rejection.
    digest TEXT,
    -- One of the few places that a caller's open requests can have. It is NULL for the others.
    place BIGINT,
    -- 'open', 'rejected' or 'used'.
    state TEXT NOT NULL,
    -- Grows with each change, so that no change overwrites another.
    version BIGINT NOT NULL,
    -- Both are encrypted JSON. The first says who has asked, and who has decided.
    content TEXT NOT NULL,
    arguments TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (space, id)
);
CREATE UNIQUE INDEX approvals_by_digest ON approvals (space, digest);
CREATE UNIQUE INDEX approvals_by_place ON approvals (space, caller, place);

-- When a caller last had a result from a tool that a rule's `after` names.
CREATE TABLE exposures (
    space TEXT NOT NULL,
    caller TEXT NOT NULL,
    -- The tool's names, or the name of its source, as JSON.
    origin TEXT NOT NULL,
    latest BIGINT NOT NULL,
    PRIMARY KEY (space, caller, origin)
);

-- The definitions of an upstream that were last accepted, and the changes that wait for a review.
CREATE TABLE definitions (
    space TEXT NOT NULL,
    upstream TEXT NOT NULL,
    version BIGINT NOT NULL,
    -- Encrypted JSON.
    content TEXT NOT NULL,
    PRIMARY KEY (space, upstream)
);
