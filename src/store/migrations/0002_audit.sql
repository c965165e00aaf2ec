-- Each row is one call, or one event such as a reload.
CREATE TABLE audit (
    -- The number of the row's latest change. Changes are committed in the order of their numbers.
    change_number BIGINT PRIMARY KEY,
    -- When it began, in microseconds since 1970. With the random id, this names the row.
    began BIGINT NOT NULL,
    id BIGINT NOT NULL,
    caller TEXT NOT NULL,
    -- It is empty unless this is a tool call.
    tool TEXT NOT NULL,
    outcome TEXT NOT NULL,
    micros BIGINT NOT NULL,
    -- The whole record, as a line of JSON.
    record TEXT NOT NULL
);
CREATE UNIQUE INDEX audit_by_time ON audit (began, id);
-- The last columns let a search with two filters stay within one index.
CREATE INDEX audit_by_caller ON audit (caller, began, id, tool);
CREATE INDEX audit_by_tool ON audit (tool, began, id, caller);
CREATE INDEX audit_by_failure ON audit (outcome, began, id, caller, tool) WHERE outcome <> 'ok';

-- Its one row has the latest change number. A writer holds that row's lock until it commits.
CREATE TABLE audit_counter (latest BIGINT NOT NULL);
INSERT INTO audit_counter (latest) VALUES (0);
