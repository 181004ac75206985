//! Session keys, routing, rows, reset policy and maintenance plans.
