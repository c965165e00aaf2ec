-- Writers take their change numbers from here, so that none waits for another's lock on
-- audit_counter. Changes may then be committed out of order.
CREATE SEQUENCE audit_changes;
-- Replicas that have yet to be upgraded go on counting in audit_counter, far below these numbers.
SELECT setval('audit_changes', latest + 1000000000000) FROM audit_counter;
