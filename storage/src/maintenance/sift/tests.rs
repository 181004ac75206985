use std::collections::BTreeSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use futures_lite::future::block_on;
use serde_json::json;
use turnkeep_session_store::{
    AgentId, ArchiveReason, CronSettings, MaintenanceMode, MaintenanceSettings, Pass, Row,
    SessionKey, archive_name,
};

use crate::{
    Append, Backend, LeaseRequest, LockSettings, Maintenance, Memory, ReadRows, RowChange, SwapRows,
};

const DAY: Duration = Duration::from_hours(24);
const ROWS: usize = 60;

/// Fills a store with chats, groups and automated sessions, some of which share files.
async fn fill(backend: &Memory, random: &mut Rng, now: SystemTime) {
    let (agent, filler) = (AgentId::default(), SessionKey::new("filler"));
    let lease = backend.lease(LeaseRequest::new(&agent, &filler, LockSettings::default()));
    let lease = lease.await.unwrap();
    let (oldest, mut keys) = (random.choice([20, 60, 900]).unwrap(), Vec::<String>::new());
    for number in 0..ROWS {
        let kinds = [
            "web:direct:",
            "web:direct:",
            "web:group:",
            "hook:",
            "main:heartbeat:",
            "subagent:",
            "cron:job:run:",
        ];
        let key = format!("agent:main:{}{number}", random.choice(kinds).unwrap());
        let age = if random.bool() { random.u32(..10) } else { oldest - random.u32(..20) };
        let used = now - DAY * age - Duration::from_secs(number as u64);
        let mut row = json!({
            "sessionId": format!("s{number}"),
            "updatedAt": used.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64,
        });
        match random.u8(..8) {
            0 => row["sessionFile"] = json!(format!("s{}.jsonl", random.usize(..ROWS))),
            1 => row["turnkeepPredecessors"] = json!([format!("s{}.jsonl", random.usize(..ROWS))]),
            2 | 3 => row["spawnedBy"] = json!(random.choice(&keys)),
            _ => {}
        }
        let transcript = format!("s{number}.jsonl");
        let archived = now - DAY * random.u32(..50);
        let archive = archive_name(&transcript, ArchiveReason::Reset, archived);
        // A transcript that its own row does not name is stranded, and waits for a cleanup.
        let stranded = usize::from(row.get("sessionFile").is_some());
        for name in [transcript, archive].iter().skip(stranded).filter(|_| random.u8(..4) > 0) {
            backend.append(Append::new(&lease, name, None, b"text\n")).await.unwrap();
        }
        if random.u8(..10) > 0 {
            let row = Row::parse(&row.to_string()).unwrap();
            let change = [RowChange::put(SessionKey::new(&key), None, row)];
            backend.swap_rows(SwapRows::new(&agent, &change)).await.unwrap();
        }
        keys.push(key);
    }
}

async fn contents(backend: &Memory) -> BTreeSet<String> {
    let agent = AgentId::default();
    let rows = backend.read_rows(ReadRows::all(&agent)).await.unwrap();
    let logs = backend.list(&agent).await.unwrap();
    let logs = logs.iter().map(|log| log.name()).filter(|name| !name.contains("in-use"));
    rows.iter().map(|row| row.key().as_str()).chain(logs).map(String::from).collect()
}

#[test]
fn a_sifted_store_ends_as_one_that_is_read_whole() {
    let (agent, mut removed) = (AgentId::default(), 0);
    for seed in 0..72 {
        let usual = MaintenanceSettings::default();
        let settings = match seed % 6 {
            0 => usual,
            1 => usual.with_max_entries(12),
            2 => usual.with_prune_after(DAY * 15),
            3 => usual.with_prune_after(DAY * 15).with_reset_archive_retention(DAY * 10),
            4 => MaintenanceSettings::openclaw().with_max_entries(12),
            _ => usual.with_max_disk_bytes(if seed % 12 == 5 { 4000 } else { 1 << 20 }),
        };
        let pass = if seed / 6 % 3 == 0 { Pass::cleanup() } else { Pass::write() };
        let (start, stores) = (SystemTime::now(), [(Memory::new(), 1000), (Memory::new(), 1)]);
        for (backend, _) in &stores {
            block_on(fill(backend, &mut Rng::with_seed(seed), start));
        }
        for days in [0, 20, 45, 90] {
            let [whole, sifted] = stores.each_ref().map(|(backend, page)| {
                let maintenance = Maintenance::new(backend, &agent, start + DAY * days);
                let maintenance = Maintenance { page: *page, ..maintenance };
                let cron = CronSettings::default();
                block_on(maintenance.expire_cron_runs(&cron, MaintenanceMode::Enforce)).unwrap();
                let report = block_on(maintenance.run(&settings, &pass)).unwrap();
                removed += report.plan().rows().len();
                (block_on(contents(backend)), report.plan().rows_after())
            });
            let lost = Vec::from_iter(whole.0.difference(&sifted.0));
            // A sieve may leave a spent record for longer.
            let left = sifted.0.difference(&whole.0).filter(|name| !name.starts_with("lineage/"));
            assert_eq!((lost, Vec::from_iter(left)), (vec![], vec![]), "seed {seed}, day {days}");
            assert_eq!(whole.1, sifted.1, "seed {seed}, day {days}");
        }
    }
    assert!(removed > 1000, "{removed}");
}
