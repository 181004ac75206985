//! Pages of rows and logs, their indexes, and the addition of those to the tables of release 0.1.

use std::thread;

use futures_lite::future::block_on;
use turnkeep_session_store::{AgentId, Row, SessionKey};

use super::server::{Server, connect};
use super::{AGENT, KEY, put};
use crate::postgres::{AGENTS, logs, rows, schema};
use crate::{
    Backend, LogPage, Postgres, PostgresSettings, ReadRows, RowChange, RowPage, StoredRow, SwapRows,
};

const VALID_INDEXES: &str =
    "SELECT count(*) FROM pg_index WHERE indrelid = 'turnkeep_rows'::regclass AND indisvalid";

/// Adds rows as release 0.1 does, with keys from `user:1` up and a higher number more recent.
fn add_users(server: &Server, count: u32) {
    server.sql(&format!(
        "SELECT turnkeep_swap('receipt', NULL, 'main', array_agg(('user:' || n)::bytea), array_agg(NULL::bigint),
             array_agg(json_build_object('updatedAt', n, 'label', 'zanzibar')::text))
         FROM generate_series(1, {count}) n"
    ));
}

fn with_released_tables() -> Option<Server> {
    let server = Server::with_own_database()?;
    server.sql(schema::V1);
    server.sql("CREATE TABLE turnkeep_schema (version bigint PRIMARY KEY); INSERT INTO turnkeep_schema VALUES (1)");
    add_users(&server, 50);
    Some(server)
}

fn keys(rows: &[StoredRow]) -> Vec<&str> {
    rows.iter().map(|stored| stored.key().as_str()).collect()
}

fn read(backend: &Postgres, page: RowPage<'_>) -> Vec<StoredRow> {
    block_on(backend.read_rows(ReadRows::paged(&AGENT, page))).unwrap()
}

#[test]
fn the_server_pages_odd_times_and_long_keys_as_the_contract_does() {
    let Some(server) = Server::shared() else { return };
    let backend = server.connect();
    let times = r#"0|7|7.9|-7|1e3|1781524810|1781524810.5|1781524810000|999999999|1e300|1e999|1e-999|null|true|[9]|{"updatedAt":9}|"12"|" 13\t"|"+14"|".5e2"|"0x10"|"inf"|"NaN"|"1e"|"\u0000"|"2026-01-01""#;
    let others =
        [r#""a":"\u0000 \ud83d \\u""#, r#""b":{"updatedAt":99}"#, r#""c":"\"updatedAt\":98""#];
    let long = "é".repeat(255);
    let mut changes = Vec::new();
    for (index, time) in times.split('|').enumerate() {
        for (stem, other) in ["u\0", &long, &format!("{long}éé")].into_iter().zip(others) {
            let row = Row::parse(&format!(r#"{{{other},"updatedAt":{time}}}"#)).unwrap();
            changes.push(RowChange::put(SessionKey::new(&format!("{stem}{index}")), None, row));
        }
    }
    let deep = format!(r#"{{"deep":{}{}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    changes.push(RowChange::put(KEY.clone(), None, Row::parse(&deep).unwrap()));
    block_on(backend.swap_rows(SwapRows::new(&AGENT, &changes))).unwrap();

    let all = block_on(backend.read_rows(ReadRows::all(&AGENT))).unwrap();
    for prefix in ["", "u\0", &long, &format!("{long}éé1"), "nobody"] {
        let mut last: Option<StoredRow> = None;
        loop {
            let mut page = RowPage::new(prefix, 4);
            if let Some(last) = &last {
                page = page.starting_after(RowPage::recency(last.row()), last.key());
            }
            let mut found = read(&backend, page);
            assert_eq!(keys(&found), keys(&page.select(all.clone())));
            let Some(next) = found.pop() else { break };
            last = Some(next);
        }
    }
    assert_eq!(read(&backend, RowPage::new("", usize::MAX)).len(), all.len());
}

#[test]
fn a_page_and_the_list_of_agents_fetch_few_of_many_rows() {
    let Some(server) = Server::shared() else { return };
    let backend = server.connect();
    add_users(&server, 10_000);
    let work = AgentId::new("work");
    block_on(backend.swap_rows(SwapRows::new(&work, &put(&KEY, None, "one")))).unwrap();
    assert_eq!(block_on(backend.agents()).unwrap(), [AGENT.clone(), work]);
    assert_eq!(block_on(backend.count_rows(&AGENT)).unwrap(), Some(10_000));
    server.sql("ANALYZE turnkeep_rows");

    for query in [
        "EXECUTE page ('main', '', NULL, NULL, 10)",
        "EXECUTE page ('main', 'user:', NULL, NULL, 10)",
        "EXECUTE page ('main', 'user:', 5000, 'user:5000', 10)",
        "EXECUTE page ('main', 'user:123', NULL, NULL, 10)",
        "EXECUTE page ('main', 'nobody', NULL, NULL, 10)",
        AGENTS,
    ] {
        let fetched = server.sql(&format!(
            "PREPARE page (text, bytea, bigint, bytea, bigint) AS {};
             BEGIN;
             {query};
             SELECT pg_stat_get_xact_tuples_returned('turnkeep_rows'::regclass) + sum(pg_stat_get_xact_tuples_returned(indexrelid))
             FROM pg_index WHERE indrelid = 'turnkeep_rows'::regclass",
            rows::PAGE
        ));
        assert!(fetched.last().unwrap().parse::<u32>().unwrap() < 100, "{query}: {fetched:?}");
    }
}

#[test]
fn a_page_of_logs_takes_its_prefix_literally_and_fetches_few_of_many() {
    let Some(server) = Server::shared() else { return };
    let backend = server.connect();
    server.sql(
        "INSERT INTO turnkeep_logs (agent, name) SELECT 'main', 'a' || n FROM generate_series(1, 5000) n;
         INSERT INTO turnkeep_logs (agent, name) SELECT 'main', unnest('{a_1,a_2,a_é,a%1}'::text[]);
         ANALYZE turnkeep_logs",
    );
    for (prefix, after, expected) in [
        ("a_", "", "a_1 a_2"),
        ("a_", "a_1\0", "a_2 a_é"),
        ("a%", "", "a%1"),
        ("", "a4999", "a5 a50"),
        ("a\\", "", ""),
        ("a\0", "", ""),
    ] {
        let page = LogPage::new(&AGENT, prefix, 2).starting_after(after);
        let logs = block_on(backend.list_page(page)).unwrap();
        assert_eq!(Vec::from_iter(logs.iter().map(|log| log.name())).join(" "), expected);
    }
    for values in ["'%', 'a3'", "'a499%', ''"] {
        let fetched = server.sql(&format!(
            "PREPARE page (text, text, text, bigint) AS {};
             BEGIN;
             EXECUTE page ('main', {values}, 10);
             SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 'turnkeep_logs'::regclass",
            logs::LIST
        ));
        assert!(fetched.last().unwrap().parse::<u32>().unwrap() < 100, "{values}: {fetched:?}");
    }
}

#[test]
fn released_tables_gain_the_indexes_and_stay_usable_by_that_release() {
    let Some(server) = with_released_tables() else { return };
    let Some(url) = server.pooled_url() else { return };
    server.sql("ANALYZE turnkeep_rows");
    assert_eq!(server.tables_with("zanzibar").len(), 2);

    let backends: Vec<_> = thread::scope(|scope| {
        let start = |_| scope.spawn(|| connect(&url, PostgresSettings::default()));
        Vec::from_iter((0..3).map(start)).into_iter().map(|it| it.join().unwrap()).collect()
    });
    server.wait_for(VALID_INDEXES, &["3"]);
    assert_eq!(server.tables_with("zanzibar"), ["turnkeep_rows"]);

    // A replica of that release can still start, and what it writes is found in its place.
    assert_eq!(server.sql("SELECT max(version) FROM turnkeep_schema"), ["1"]);
    server.sql(r#"SELECT turnkeep_swap('old', NULL, 'main', '{old}', '{NULL}', ARRAY['{"updatedAt":49}'])"#);
    assert_eq!(keys(&read(&backends[0], RowPage::new("", 3))), ["user:50", "user:49", "old"]);
}

#[test]
fn a_reader_that_cannot_add_the_indexes_still_gets_its_page() {
    let Some(server) = with_released_tables() else { return };
    let url = format!("{}options=-cdefault_transaction_read_only%3Don", server.url);
    let (reader, page) = (connect(&url, PostgresSettings::default()), RowPage::new("user:4", 2));
    assert_eq!(keys(&page.select(read(&reader, page))), ["user:49", "user:48"]);
    assert_eq!(server.sql(VALID_INDEXES), ["1"]);
}

#[test]
fn an_index_whose_build_was_interrupted_is_built_again() {
    let Some(server) = Server::with_own_database() else { return };
    server.connect();
    server.sql("UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'turnkeep_rows_by_key'::regclass");
    let _backend = server.connect();
    server.wait_for(VALID_INDEXES, &["3"]);
}
