//! Where sessions are kept: files, memory or Postgres, with locks and leases.
