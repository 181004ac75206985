-- SQLite zeroes what is deleted, but when it rebalances a tree it can leave copies of live cells in
-- a page's free space, where they outlast the deletion. It never moves an overflow page. So the
-- `padding` columns push what follows them out to overflow pages; `schema.rs` has the arithmetic.
--
-- Session keys are blobs because they may hold NUL.

CREATE TABLE turnkeep_rows (
    -- Store order.
    place    INTEGER PRIMARY KEY,
    agent    TEXT NOT NULL,
    recency  INTEGER NOT NULL,
    version  INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    padding  BLOB NOT NULL,
    key      BLOB NOT NULL,
    body     TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX turnkeep_rows_by_key ON turnkeep_rows (agent, key);
CREATE INDEX turnkeep_rows_by_recency ON turnkeep_rows (agent, recency, key);

CREATE TABLE turnkeep_logs (
    generation  INTEGER PRIMARY KEY AUTOINCREMENT,
    agent       TEXT NOT NULL,
    name        TEXT NOT NULL,
    len         INTEGER NOT NULL,
    -- Milliseconds since 1970.
    modified_at INTEGER NOT NULL,
    -- The token of the lease that last wrote. The log is in use while that lease lives.
    writer      INTEGER,
    UNIQUE (agent, name)
) STRICT;

-- A log's bytes, one overflow page to a block. Only a log's last block is short.
CREATE TABLE turnkeep_blocks (
    -- The log's generation, shifted left by 26 bits, plus the block's number.
    id       INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    padding  BLOB NOT NULL,
    bytes    BLOB NOT NULL
) STRICT;

-- A lease lives while the file `<database>-holder-<holder>` is locked.
CREATE TABLE turnkeep_leases (
    agent  TEXT NOT NULL,
    key    BLOB NOT NULL,
    holder INTEGER NOT NULL,
    token  INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) STRICT, WITHOUT ROWID;

-- Has a row while the indexes may hold copies of a key that was removed.
CREATE TABLE turnkeep_stale_indexes (id INTEGER PRIMARY KEY) STRICT;
