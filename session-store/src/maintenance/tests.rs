use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::*;
use crate::epoch::DAY;
use crate::internal::Document;
use crate::{FixedOffset, OpenInput, Row, StoreFolder};

const NOW: i64 = 1_781_352_000_000;
const LONG_AGO: i64 = NOW - 90 * DAY;

fn folder() -> StoreFolder {
    StoreFolder::of_store("/state/agents/a/sessions/sessions.json")
}

fn key(rest: &str) -> SessionKey {
    SessionKey::new(&format!("agent:a:{rest}"))
}

fn row(fields: Value) -> Row {
    Row::parse(&fields.to_string()).unwrap()
}

fn old(id: &str) -> Row {
    row(json!({ "sessionId": id, "updatedAt": LONG_AGO }))
}

/// Every file has 1,000 bytes and is old.
fn inventory(rows: &[(&str, Row)], files: &[&str]) -> Inventory {
    let rows = rows.iter().map(|(rest, row)| (key(rest), row.clone()));
    let files = files.iter().map(|name| ListedFile::new(*name, 1000, epoch::instant(LONG_AGO)));
    Inventory::new(folder(), rows, files)
}

fn plan(inventory: &Inventory, settings: &MaintenanceSettings, pass: Pass) -> MaintenancePlan {
    inventory.plan(settings, &pass, epoch::instant(NOW))
}

fn cleanup(inventory: &Inventory) -> MaintenancePlan {
    plan(inventory, &MaintenanceSettings::default(), Pass::cleanup())
}

fn rests(plan: &MaintenancePlan) -> Vec<&str> {
    plan.rows().iter().map(|row| row.key().rest()).collect()
}

fn names(plan: &MaintenancePlan) -> Vec<&str> {
    plan.files().iter().map(FileRemoval::name).collect()
}

#[test]
fn warn_mode_says_what_enforcing_would_remove() {
    let inventory = inventory(&[("hook:1", old("s1"))], &["s1.jsonl", "orphan.jsonl"]);
    let warn = MaintenanceSettings::default().with_mode(MaintenanceMode::Warn);
    let (warned, enforced) = (plan(&inventory, &warn, Pass::cleanup()), cleanup(&inventory));
    assert!(!warned.is_enforced() && enforced.is_enforced());
    assert_eq!((warned.rows(), warned.files()), (enforced.rows(), enforced.files()));
    assert_eq!(names(&warned), ["s1.jsonl", "orphan.jsonl"]);
}

#[test]
fn whatever_is_in_use_is_spared() {
    let borrower = row(json!({ "sessionId": "s3", "updatedAt": NOW, "sessionFile": "s2.jsonl" }));
    let rows = [
        ("hook:1", old("s1")),
        ("hook:2", old("s2")),
        ("main", borrower),
        ("irc:room:1", old("s4")),
    ];
    let files =
        ["s1.jsonl", "s2.jsonl", "s4.jsonl", "locked.jsonl", "locked.jsonl.lock", "theirs.jsonl"];
    let neighbor = StoreFolder::of_store("/state/agents/a/sessions/other.json");
    let inventory = inventory(&rows, &files)
        .with_in_use([key("hook:1")])
        .with_neighbor(&neighbor, [(key("x"), old("theirs"))]);
    let plan = cleanup(&inventory);
    assert_eq!((rests(&plan), names(&plan)), (vec!["hook:2"], vec![]));
}

#[test]
fn a_moved_state_folder_keeps_its_transcripts() {
    let moved =
        row(json!({ "sessionId": "s1", "sessionFile": "/old/agents/a/sessions/x_s1.jsonl" }));
    assert!(cleanup(&inventory(&[("main", moved)], &["x_s1.jsonl"])).is_empty());
}

#[test]
fn probes_go_first_when_the_store_is_full() {
    let aged = |id, days| row(json!({ "sessionId": id, "updatedAt": NOW - days * DAY }));
    let probe = "explicit:model-run-6c5a691b-41a5-4437-ab62-eb951e161caf";
    let inventory = inventory(&[("main", aged("s1", 9)), (probe, aged("s2", 2))], &[]);
    let plan = plan(&inventory, &MaintenanceSettings::default().with_max_entries(1), Pass::write());
    assert_eq!((rests(&plan), plan.rows_removed(RowReason::Probe)), (vec![probe], 1));
}

#[test]
fn predecessors_outlast_archives_and_orphans_but_not_rows() {
    let mut live = row(json!({ "sessionId": "s1", "updatedAt": NOW }));
    live.move_to_successor(&"s2".parse().unwrap(), "s2.jsonl", "s1.jsonl");
    let files = ["s2.jsonl", "s1.jsonl", "s0.jsonl.bak.2026-01-01T00-00-00Z"];
    let inventory = inventory(&[("main", live)], &files);
    assert!(cleanup(&inventory).is_empty());

    let within = |inventory: &Inventory, bytes| {
        let settings =
            MaintenanceSettings::default().with_max_disk_bytes(bytes).with_high_water_bytes(bytes);
        plan(inventory, &settings, Pass::write())
    };
    assert_eq!(names(&within(&inventory, 2500)), files[2..]);
    assert_eq!(names(&within(&inventory, 1500)), files[1..]);
    assert_eq!(rests(&within(&inventory, 500)), ["main"]);
    assert_eq!(names(&within(&inventory.with_in_use([key("main")]), 500)), files[2..]);
}

#[test]
fn a_transcript_that_the_budget_would_take_is_not_archived_first() {
    let inventory = inventory(&[("hook:1", old("s1"))], &["s1.jsonl"]);
    let plan =
        plan(&inventory, &MaintenanceSettings::default().with_max_disk_bytes(500), Pass::write());
    assert_eq!((names(&plan), plan.files()[0].archive_as()), (vec!["s1.jsonl"], None));
    assert_eq!(plan.disk().map(|disk| (disk.before(), disk.after())), Some((1002, 2)));
}

#[test]
fn only_skills_prompts_that_no_row_uses_are_orphans() {
    let name =
        |digit: &str| format!("skills-prompts/sha256/{digit}{digit}/{}.txt", digit.repeat(64));
    let user = row(json!({ "skillsSnapshot": { "promptRef": { "hash": "a".repeat(64) } } }));
    assert_eq!(
        names(&cleanup(&inventory(&[("main", user)], &[&name("a"), &name("b")]))),
        [name("b")]
    );
}

#[test]
fn the_fixes_retire_rows_without_history_and_rows_of_an_old_scope() {
    let fresh = |id| row(json!({ "sessionId": id, "updatedAt": NOW }));
    let rows = [
        ("main", fresh("s1")),
        ("irc:group:gone", fresh("s2")),
        ("hook:empty", fresh("s3")),
        ("irc:bot:direct:mira", fresh("s4")),
        ("irc:group:direct:x", fresh("s5")),
        ("hook:odd", fresh("not safe")),
    ];
    let inventory = inventory(&rows, &["s1.jsonl", "s3.jsonl", "s4.jsonl", "s5.jsonl"]);
    let fix = |scope| {
        let session = SessionSettings::default().with_dm_scope(scope);
        let pass = Pass::cleanup().fixing_missing([key("hook:empty")]).fixing_dm_scope(&session);
        plan(&inventory, &MaintenanceSettings::default(), pass)
    };
    assert_eq!(rests(&fix(DmScope::PerPeer)), ["irc:group:gone", "hook:empty"]);
    assert_eq!(rests(&fix(DmScope::Main))[2..], ["irc:bot:direct:mira"]);
    assert!(fix(DmScope::Main).files().iter().all(|file| file.archive_as().is_some()));
}

#[test]
fn an_erase_finds_the_files_from_before_a_reset_and_no_one_elses() {
    let mut before = row(json!({ "sessionId": "s1" }));
    before.move_to_successor(
        &"s2".parse().unwrap(),
        "2026-06-01T00-00-00-000Z_s2.jsonl",
        "custom.jsonl",
    );
    let after =
        OpenInput::new(&key("main"), Some(&before), "s3".parse().unwrap(), epoch::instant(NOW))
            .with_manual_reset()
            .open(&SessionSettings::default(), &FixedOffset::UTC)
            .into_row();
    assert!(after.predecessors().is_empty());

    let own = [
        "custom.jsonl",
        "s1-topic-4.jsonl.bak.2026-06-01T00-00-00Z",
        "2026-06-01T00-00-00-000Z_s2.jsonl.reset.2026-06-13T12-00-00.000Z",
        "s3.jsonl",
        "s3.trajectory-path.json",
        "s3.checkpoint.6c5a691b-41a5-4437-ab62-eb951e161caf.jsonl",
    ];
    let others = ["s30.jsonl", "s3-topic-9.jsonl.reset.2026-06-01T00-00-00Z", "s3.txt"];
    let inventory =
        inventory(&[("main", after), ("x", old("s3-topic-9"))], &[&own[..], &others].concat());
    let plan = Erasure::of_conversation(&key("main")).plan(&inventory);
    assert_eq!((rests(&plan), names(&plan)), (vec!["main"], own.to_vec()));
    assert!(plan.files().iter().all(|file| file.archive_as().is_none()));
    assert_eq!(names(&Erasure::of_agent().plan(&inventory)), [&own[..], &others[..2]].concat());
}

#[test]
fn erasing_a_cron_job_takes_its_runs() {
    let rows = [("cron:j", old("s2")), ("cron:j:run:s2", old("s2")), ("cron:k:run:s1", old("s1"))];
    let plan =
        Erasure::of_conversation(&key("cron:j")).plan(&inventory(&rows, &["s1.jsonl", "s2.jsonl"]));
    assert_eq!((rests(&plan), names(&plan)), (vec!["cron:j", "cron:j:run:s2"], vec!["s2.jsonl"]));
}

#[test]
fn thousands_of_scheduled_runs_neither_bloat_the_store_nor_slow_every_turn() {
    let (settings, cron) = (MaintenanceSettings::default(), CronSettings::default());
    let (mut store, mut schedule, mut passes) =
        (Document::default(), MaintenanceSchedule::default(), 0);
    for run in 0..2000 {
        let fields = json!({ "sessionId": format!("s{run}"), "updatedAt": NOW + run });
        let (key, row) = (key(&format!("cron:j:run:{run}")), row(fields));
        schedule.row_added(&settings, &key, &row);
        store.insert(key, row);
        if schedule.due(&settings, &cron, epoch::instant(NOW + run)).write_pass {
            assert!(store.len() <= 550);
            let rows = store.iter().map(|(key, row)| (key.clone(), row.clone()));
            let plan = plan(&Inventory::new(folder(), rows, []), &settings, Pass::write());
            for removal in plan.rows() {
                store.remove(removal.key());
            }
            schedule.passed(&plan);
            passes += 1;
        }
    }
    assert_eq!((store.len(), passes), (500, 31));
}

#[test]
fn a_store_of_protected_rows_is_not_checked_on_every_turn() {
    let (settings, cron) = (MaintenanceSettings::default(), CronSettings::default());
    let mut schedule = MaintenanceSchedule::default();
    let mut due_after = |minutes| {
        (0..1000).for_each(|_| schedule.row_added(&settings, &key("irc:group:a"), &old("s1")));
        let due =
            schedule.due(&settings, &cron, epoch::instant(NOW) + Duration::from_mins(minutes));
        (due.write_pass, due.cron_retention)
    };
    let answers = [0, 0, 1, 5].map(&mut due_after);
    assert_eq!(answers, [(true, true), (false, false), (true, false), (true, true)]);
}

#[test]
fn a_run_log_keeps_its_newest_records() {
    let cron = CronSettings::default().with_run_log_keep_lines(10);
    assert_eq!([9, 10, 13].map(|records| cron.run_log_excess(records)), [0, 0, 3]);
}

mod vectors {
    use turnkeep_testkit::vectors::check;

    use super::*;

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Case {
        now: i64,
        #[serde(default)]
        config: MaintenanceSettings,
        #[serde(default)]
        cron: CronSettings,
        pass: Option<String>,
        store: Box<RawValue>,
        #[serde(default)]
        files: Vec<(String, u64, i64)>,
        active_key: Option<String>,
    }

    impl Case {
        fn inventory(&self) -> Inventory {
            let store = Document::parse(self.store.get().as_bytes()).unwrap();
            let rows = store.iter().map(|(key, row)| (key.clone(), row.clone()));
            let files = self
                .files
                .iter()
                .map(|(name, size, at)| ListedFile::new(name, *size, epoch::instant(*at)));
            Inventory::new(folder(), rows, files)
                .with_active(self.active_key.as_deref().map(SessionKey::new))
        }
    }

    /// What applying the plan removes: keys, archived files and deleted files.
    fn applied(plan: &MaintenancePlan) -> [Vec<&str>; 3] {
        let files = |archived| {
            plan.files().iter().filter(move |file| file.archive_as().is_some() == archived)
        };
        let mut lists: [Vec<_>; 3] = [
            plan.rows().iter().map(|row| row.key().as_str()).collect(),
            files(true).map(FileRemoval::name).collect(),
            files(false).map(FileRemoval::name).collect(),
        ];
        lists.iter_mut().for_each(|list| list.sort_unstable());
        if plan.is_enforced() { lists } else { Default::default() }
    }

    #[test]
    fn maintenance() {
        let orphans =
            ["orphan-edge-3", "random-6", "random-15", "random-17", "random-18", "random-21"]
                .map(|name| (name, "a transcript that no row refers to is archived, not deleted"));
        let caps = ["cap-all-protected-1", "random-12", "random-14"]
            .map(|name| (name, "rows that may not be removed do not count against the cap"));
        check("maintenance", &[&orphans[..], &caps].concat(), |case: Case| {
            let pass = match case.pass.as_deref() {
                Some("write") => Pass::write(),
                Some("cleanup") => Pass::cleanup(),
                _ => Pass::cleanup().enforcing(),
            };
            let plan = case.inventory().plan(
                &case.config.clone().with_openclaw_defaults(),
                &pass,
                epoch::instant(case.now),
            );
            let [keys, archived, deleted] = applied(&plan);
            json!({ "removedKeys": keys, "archived": archived, "deleted": deleted })
        });
    }

    #[test]
    fn disk_budget() {
        check("disk_budget", &[], |case: Case| {
            let inventory = case.inventory();
            let mut builder = PlanBuilder::new(&inventory, epoch::instant(case.now));
            budget::apply(&mut builder, &case.config);
            let plan = builder.finish(case.config.mode() == MaintenanceMode::Enforce);
            let ([keys, _, deleted], disk) = (applied(&plan), plan.disk().unwrap());
            let after = if plan.is_enforced() { disk.after() } else { disk.before() };
            json!({ "bytesBefore": disk.before(), "bytesAfter": after, "removedKeys": keys, "deleted": deleted })
        });
    }

    #[test]
    fn cron_retention() {
        check("cron_retention", &[], |case: Case| {
            json!(
                applied(&case.inventory().plan_cron_retention(
                    &case.cron,
                    case.config.mode(),
                    epoch::instant(case.now)
                ))[0]
            )
        });
    }

    #[test]
    fn maintenance_config() {
        check("maintenance_config", &[], |settings: MaintenanceSettings| {
            let settings = settings.with_openclaw_defaults();
            json!({
                "mode": settings.mode().as_str(),
                "pruneAfterMs": settings.prune_after().map(epoch::span),
                "maxEntries": settings.max_entries(),
                "resetArchiveRetentionMs": settings.reset_archive_retention().map(epoch::span),
                "maxDiskBytes": settings.max_disk_bytes(),
                "highWaterBytes": settings.high_water_bytes(),
                "capTrigger": cap_trigger(settings.max_entries()),
            })
        });
    }
}

#[test]
fn a_row_that_stays_keeps_its_transcript_however_little_it_says_of_the_name() {
    let rows = [
        json!({ "sessionId": "my chat" }),
        json!({ "sessionId": "s1", "deliveryContext": { "threadId": 7 } }),
        json!({ "sessionId": "s2", "origin": { "threadId": "8" } }),
    ];
    let rows: Vec<_> = ["a", "b", "c"].into_iter().zip(rows.map(row)).collect();
    let files = ["my chat.jsonl", "s1-topic-7.jsonl", "s2-topic-8.jsonl", "orphan.jsonl"];
    assert_eq!(names(&cleanup(&inventory(&rows, &files))), ["orphan.jsonl"]);
}
