-- The events at which a conversation starts, or continues from an earlier position.
CREATE INDEX acp_events_jumps ON acp_events (session_key, seq) WHERE kind IN ('reset', 'rewound', 'forked');
