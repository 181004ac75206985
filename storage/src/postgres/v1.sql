-- Every write is one call of a function here, so it is one round trip and one transaction, and a
-- client that stalls between calls holds no lock. A refusal is an exception, which undoes the call:
--   TK001 the lease is lost    TK002 conflict    TK003 no such log    TK004 the log is in use
--
-- Session keys are bytea because they may hold NUL, and are indexed by hash because they may be
-- longer than an index entry.

CREATE SEQUENCE turnkeep_versions;

CREATE TABLE turnkeep_leases (
    agent        text COLLATE "C" NOT NULL,
    key_hash     bytea NOT NULL,
    key          bytea NOT NULL,
    token        bytea NOT NULL UNIQUE,
    expires_at   timestamptz NOT NULL,
    -- Who is next. Without it, a busy replica would hand the key to itself for ever.
    waiter       bytea,
    waiter_until timestamptz,
    PRIMARY KEY (agent, key_hash)
);

CREATE TABLE turnkeep_rows (
    agent    text COLLATE "C" NOT NULL,
    key_hash bytea NOT NULL,
    key      bytea NOT NULL,
    -- Store order: the swap that added the row, then its place in that swap.
    added_by bigint NOT NULL,
    place    bigint NOT NULL,
    version  bigint NOT NULL,
    -- Not jsonb, which reorders fields, respells numbers and refuses \u0000.
    body     text NOT NULL,
    PRIMARY KEY (agent, key_hash)
);

CREATE TABLE turnkeep_logs (
    generation  bigint PRIMARY KEY DEFAULT nextval('turnkeep_versions'),
    agent       text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    len         bigint NOT NULL DEFAULT 0,
    modified_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The token of the lease that last wrote. The log is in use while that lease lives.
    writer      bytea,
    UNIQUE (agent, name)
);

CREATE TABLE turnkeep_pieces (
    generation bigint NOT NULL REFERENCES turnkeep_logs ON DELETE CASCADE,
    start      bigint NOT NULL,
    bytes      bytea NOT NULL,
    PRIMARY KEY (generation, start)
);

-- The answers of recent writes, for a client whose connection broke before it heard.
CREATE TABLE turnkeep_receipts (
    id         bytea PRIMARY KEY,
    answer     bigint[],
    expires_at timestamptz NOT NULL DEFAULT clock_timestamp() + interval '15 minutes'
);
CREATE INDEX ON turnkeep_receipts (expires_at);

CREATE FUNCTION turnkeep_is_live(_token bytea) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM turnkeep_leases WHERE token = _token AND expires_at > statement_timestamp())
$$;

-- The pieces that overlap [_from, _to), cut to fit. Both ends are found in the index.
CREATE FUNCTION turnkeep_slices(_generation bigint, _from bigint, _to bigint)
RETURNS TABLE (start bigint, bytes bytea) LANGUAGE sql STABLE AS $$
    SELECT piece.start, substring(
        substring(piece.bytes FOR least(_to - piece.start, length(piece.bytes))::int)
        FROM greatest(_from - piece.start, 0)::int + 1)
    FROM turnkeep_pieces piece
    WHERE piece.generation = _generation AND _from < _to AND piece.start < _to AND piece.start >= (
        SELECT first.start FROM turnkeep_pieces first
        WHERE first.generation = _generation AND first.start <= _from ORDER BY first.start DESC LIMIT 1)
$$;

-- Opens every write. The row lock keeps the lease from changing hands until the write commits.
CREATE FUNCTION turnkeep_fence(_token bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    IF _token IS NOT NULL THEN
        PERFORM FROM turnkeep_leases WHERE token = _token AND expires_at > clock_timestamp() FOR KEY SHARE;
        IF NOT FOUND THEN
            RAISE 'the lease is lost' USING ERRCODE = 'TK001';
        END IF;
    END IF;
END $$;

-- NULL the first time that it sees an id. After that, what the first call answered, waiting for it
-- if it is still running.
CREATE FUNCTION turnkeep_recall(_receipt bytea) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turnkeep_receipts (id) VALUES (_receipt) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT answer FROM turnkeep_receipts WHERE id = _receipt);
END $$;

CREATE FUNCTION turnkeep_answer(_receipt bytea, _answer bigint[]) RETURNS bigint[] LANGUAGE sql AS $$
    UPDATE turnkeep_receipts SET answer = _answer WHERE id = _receipt RETURNING answer
$$;

CREATE FUNCTION turnkeep_acquire(_agent text, _key bytea, _token bytea, _ttl_seconds float8)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _ttl interval := make_interval(secs => _ttl_seconds);
    _held turnkeep_leases;
BEGIN
    PERFORM turnkeep_fence(NULL);
    LOOP
        INSERT INTO turnkeep_leases VALUES (_agent, sha256(_key), _key, _token, clock_timestamp() + _ttl)
        ON CONFLICT DO NOTHING;
        IF FOUND THEN
            RETURN true;
        END IF;
        SELECT * INTO _held FROM turnkeep_leases WHERE agent = _agent AND key_hash = sha256(_key) FOR NO KEY UPDATE;
        EXIT WHEN FOUND;
    END LOOP;

    IF _held.token <> _token AND _held.waiter <> _token AND _held.waiter_until > clock_timestamp() THEN
        RETURN false;
    END IF;
    IF _held.token = _token OR _held.expires_at <= clock_timestamp() THEN
        UPDATE turnkeep_leases SET token = _token, expires_at = clock_timestamp() + _ttl, waiter = nullif(waiter, _token)
        WHERE token = _held.token;
        RETURN true;
    END IF;
    -- A place in line is not worth a disk flush.
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE turnkeep_leases SET waiter = _token, waiter_until = clock_timestamp() + interval '1 second'
    WHERE token = _held.token;
    RETURN false;
END $$;

-- Gives up the lease, or the place in line for it.
CREATE FUNCTION turnkeep_release(_agent text, _key bytea, _token bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A release that a crash undid would keep the key busy until it expired.
    PERFORM turnkeep_fence(NULL);
    DELETE FROM turnkeep_leases WHERE token = _token AND (waiter IS NULL OR waiter_until <= clock_timestamp());
    IF NOT FOUND THEN
        UPDATE turnkeep_leases
        SET expires_at = CASE token WHEN _token THEN '-infinity' ELSE expires_at END, waiter = nullif(waiter, _token)
        WHERE agent = _agent AND key_hash = sha256(_key) AND _token IN (token, waiter);
    END IF;
END $$;

-- A NULL version expects no row, and a NULL body removes it. Answers {the new version}.
CREATE FUNCTION turnkeep_swap(
    _receipt bytea, _token bytea, _agent text, _keys bytea[], _versions bigint[], _bodies text[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _answer bigint[] := turnkeep_recall(_receipt);
    _version bigint := nextval('turnkeep_versions');
    _change record;
BEGIN
    IF _answer IS NOT NULL THEN
        RETURN _answer;
    END IF;
    PERFORM turnkeep_fence(_token);
    -- In key order, so that two swaps cannot deadlock. Of two changes to one row, the later wins.
    FOR _change IN
        SELECT DISTINCT ON (key, version) *
        FROM unnest(_keys, _versions, _bodies) WITH ORDINALITY AS change (key, version, body, place)
        ORDER BY key, version NULLS FIRST, place DESC
    LOOP
        IF _change.version IS NULL THEN
            INSERT INTO turnkeep_rows
            VALUES (_agent, sha256(_change.key), _change.key, _version, _change.place, _version, _change.body)
            ON CONFLICT DO NOTHING;
        ELSIF _change.body IS NULL THEN
            DELETE FROM turnkeep_rows
            WHERE agent = _agent AND key_hash = sha256(_change.key) AND version = _change.version;
        ELSE
            UPDATE turnkeep_rows SET version = _version, body = _change.body
            WHERE agent = _agent AND key_hash = sha256(_change.key) AND version = _change.version;
        END IF;
        IF NOT FOUND THEN
            RAISE 'a row has changed' USING ERRCODE = 'TK002', DETAIL = _change.place - 1;
        END IF;
    END LOOP;
    RETURN turnkeep_answer(_receipt, ARRAY[_version]);
END $$;

-- A NULL generation expects no log. Answers {generation, length}. It needs no receipt: a repeat
-- finds its own bytes at the end of the log.
CREATE FUNCTION turnkeep_append(
    _token bytea, _agent text, _name text, _generation bigint, _len bigint, _bytes bytea
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    -- Small enough that a short read from a long append does not unpack much that it will not use.
    _piece CONSTANT int := 65536;
    _end bigint := _len + length(_bytes);
    _created boolean := false;
    _log turnkeep_logs;
BEGIN
    PERFORM turnkeep_fence(_token);
    IF _generation IS NULL THEN
        INSERT INTO turnkeep_logs (agent, name) VALUES (_agent, _name) ON CONFLICT DO NOTHING;
        _created := FOUND;
    END IF;
    SELECT * INTO _log FROM turnkeep_logs WHERE agent = _agent AND name = _name FOR NO KEY UPDATE;

    IF _created OR (_log.generation = _generation AND _log.len = _len) THEN
        INSERT INTO turnkeep_pieces
        SELECT _log.generation, _len + skip, substring(_bytes FROM skip + 1 FOR _piece)
        FROM generate_series(0, length(_bytes) - 1, _piece) AS skip;
        UPDATE turnkeep_logs SET len = _end, modified_at = clock_timestamp(), writer = _token
        WHERE generation = _log.generation;
        RETURN ARRAY[_log.generation, _end];
    END IF;
    IF _log.generation = coalesce(_generation, _log.generation) AND _log.len = _end THEN
        IF _bytes = (SELECT coalesce(string_agg(bytes, '' ORDER BY start), '')
                     FROM turnkeep_slices(_log.generation, _len, _end)) THEN
            RETURN ARRAY[_log.generation, _end];
        END IF;
    END IF;
    RAISE 'the log has changed' USING ERRCODE = 'TK002';
END $$;

-- Locks a log that is about to be renamed, replaced or removed. All NULL if there is none.
CREATE FUNCTION turnkeep_take_log(_token bytea, _agent text, _name text) RETURNS turnkeep_logs LANGUAGE plpgsql AS $$
DECLARE
    _log turnkeep_logs;
BEGIN
    SELECT * INTO _log FROM turnkeep_logs WHERE agent = _agent AND name = _name FOR UPDATE;
    IF _log.writer IS DISTINCT FROM _token AND turnkeep_is_live(_log.writer) THEN
        RAISE 'the log is in use' USING ERRCODE = 'TK004', DETAIL = _name;
    END IF;
    RETURN _log;
END $$;

-- _generation and _len are the end of the log to replace, or NULL. Answers {generation, length}.
CREATE FUNCTION turnkeep_rename(
    _receipt bytea, _token bytea, _agent text, _from text, _to text, _generation bigint, _len bigint
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _answer bigint[] := turnkeep_recall(_receipt);
    _source turnkeep_logs;
    _target turnkeep_logs;
BEGIN
    IF _answer IS NOT NULL THEN
        RETURN _answer;
    END IF;
    PERFORM turnkeep_fence(_token);
    _source := turnkeep_take_log(_token, _agent, _from);
    IF _source.generation IS NULL THEN
        RAISE 'there is no such log' USING ERRCODE = 'TK003';
    END IF;
    _target := turnkeep_take_log(_token, _agent, _to);
    IF (_target.generation, _target.len) IS DISTINCT FROM (_generation, _len) THEN
        RAISE 'the log has changed' USING ERRCODE = 'TK002';
    END IF;
    DELETE FROM turnkeep_logs WHERE generation = _target.generation AND generation <> _source.generation;
    UPDATE turnkeep_logs SET name = _to, writer = _token WHERE generation = _source.generation;
    RETURN turnkeep_answer(_receipt, ARRAY[_source.generation, _source.len]);
EXCEPTION WHEN unique_violation THEN
    RAISE 'the log has changed' USING ERRCODE = 'TK002';
END $$;

-- Answers {how many logs were removed}.
CREATE FUNCTION turnkeep_remove(_receipt bytea, _token bytea, _agent text, _name text)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _answer bigint[] := turnkeep_recall(_receipt);
    _log turnkeep_logs;
BEGIN
    IF _answer IS NOT NULL THEN
        RETURN _answer;
    END IF;
    PERFORM turnkeep_fence(_token);
    _log := turnkeep_take_log(_token, _agent, _name);
    DELETE FROM turnkeep_logs WHERE generation = _log.generation;
    RETURN turnkeep_answer(_receipt, ARRAY[FOUND::int::bigint]);
END $$;

-- Clears away old receipts and the leases of processes that died. Any replica may call it at any time.
-- Says whether it stopped at a full batch, so that there may be more.
CREATE FUNCTION turnkeep_sweep() RETURNS boolean LANGUAGE sql AS $$
    DELETE FROM turnkeep_leases WHERE token IN (
        SELECT token FROM turnkeep_leases
        WHERE greatest(expires_at, waiter_until) < statement_timestamp() FOR UPDATE SKIP LOCKED);
    WITH cleared AS (
        DELETE FROM turnkeep_receipts WHERE id IN (
            SELECT id FROM turnkeep_receipts WHERE expires_at < statement_timestamp() LIMIT 100000 FOR UPDATE SKIP LOCKED)
        RETURNING 1)
    SELECT count(*) = 100000 FROM cleared;
$$;
