-- What was added to version 1 after release 0.1, apart from the indexes. That release's replicas
-- can ignore all of it.

-- ANALYZE keeps samples of a column's values, where erased text would live on. Changing a column
-- to its own type rewrites nothing and drops the samples; a view on the column forbids it.
ALTER TABLE turnkeep_pieces ALTER bytes SET STATISTICS 0;
ALTER TABLE turnkeep_rows ALTER body SET STATISTICS 0;
DO $$ BEGIN
    ALTER TABLE turnkeep_pieces ALTER bytes TYPE bytea;
    ALTER TABLE turnkeep_rows ALTER body TYPE text;
EXCEPTION WHEN feature_not_supported THEN
END $$;

-- `RowPage::recency` of a row's JSON. It is an index's expression and not a column, so that it is
-- right for rows that any release writes. It must never fail, or the row could not be stored.
CREATE FUNCTION turnkeep_recency(_body text) RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT COST 1000 AS $$
DECLARE
    _text text;
    _time float8;
BEGIN
    -- Postgres refuses some \u escapes. Turning each into \n leaves the JSON's structure as it is.
    _text := btrim(replace(_body, E'\\u', E'\\n')::json ->> 'updatedAt', E' \t\n\f\r');
    IF _text IS NULL OR _text !~ '^[+]?[0-9.][0-9.eE+-]*$' THEN
        RETURN 0;
    END IF;
    _time := _text::float8;
    -- A time of ten digits is in seconds.
    IF _time >= 1e9 AND _time < 1e10 THEN
        _time := _time * 1000;
    END IF;
    RETURN trunc(least(_time, 253400000000000));
EXCEPTION WHEN data_exception OR statement_too_complex THEN
    RETURN 0;
END $$;
