-- A rejected notice about a parked message is dropped. Earlier versions parked it too.
UPDATE acp_outbox SET state = 'dropped' WHERE state = 'parked' AND part_key LIKE '%/parked';
