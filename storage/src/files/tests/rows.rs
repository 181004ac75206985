use super::*;

const STORE: &str = "sessions.json";

#[test]
fn a_hand_edit_is_picked_up_and_changes_only_that_rows_version() {
    let host = Host::new();
    host.patch("a", |row| row.set("label", "Old").unwrap());
    host.patch("b", count_up);
    let (edited, other) = (host.row("a").unwrap(), host.row("b").unwrap());
    host.put_file(STORE, format!("\u{feff}{}", host.text(STORE).replace("Old", "Newer")));

    let stale = host.swap(&[RowChange::remove(key("a"), edited.version())]);
    assert!(matches!(stale, Err(Error::Conflict { .. })));
    assert_eq!(host.row("a").unwrap().row().text("label"), Some("Newer"));
    assert_eq!(host.row("b").unwrap().version(), other.version());
}

#[test]
fn a_file_saved_during_a_write_is_not_overwritten() {
    let host = Host::new();
    host.patch("a", count_up);
    let saved = std::sync::Once::new();
    let store = &host.files.folder(&host.agent).store;
    let outcome = store.update(Durability::Process, |contents| {
        saved.call_once(|| host.put_file(STORE, r#"{"agent:main:theirs": {}}"#));
        store.swap(contents, &[RowChange::put(key("ours"), None, Row::default())], false)
    });
    outcome.unwrap().unwrap();
    let keys: Vec<_> = host.rival().rows().unwrap().iter().map(|row| row.key().clone()).collect();
    assert_eq!(keys, [key("theirs"), key("ours")]);
    assert!(host.names().is_empty());
}

#[test]
fn readers_see_the_old_rows_until_a_write_has_landed() {
    let host = Host::new();
    host.patch("a", count_up);
    let removal = [RowChange::remove(key("a"), host.row("a").unwrap().version())];
    let store = &host.files.folder(&host.agent).store;
    let seen = store.update(Durability::Process, |contents| {
        store.swap(contents, &removal, false).unwrap();
        host.row("a")
    });
    assert!(seen.unwrap().is_some());
    assert!(host.row("a").is_none());
}

#[test]
fn a_damaged_store_is_an_error_with_its_position_until_it_is_salvaged() {
    let host = Host::new();
    host.patch("a", count_up);
    host.patch("b", count_up);
    let whole = host.text(STORE);
    let cut = &whole[..whole.len() - 8];
    for (damaged, last_line) in [("", 1), (cut, 6)] {
        host.put_file(STORE, damaged);
        let Err(Error::DamagedStore { path, line, .. }) = host.rows() else {
            panic!("it was read")
        };
        assert_eq!((path, line), (host.path(STORE), last_line));
        let write = host.swap(&[RowChange::put(key("c"), None, Row::default())]);
        assert!(matches!(write, Err(Error::DamagedStore { .. })));
        assert_eq!(host.text(STORE), damaged);
    }

    let salvage =
        block_on(host.files.salvage_store(&host.agent, SystemTime::now())).unwrap().unwrap();
    assert_eq!(fs::read_to_string(salvage.original()).unwrap(), cut);
    assert_eq!((salvage.rows(), host.rows().unwrap().len()), (1, 1));
}

#[test]
fn writers_that_wait_together_each_get_their_own_answer() {
    let host = Host::new();
    let lock = host.rival().files.folder(&host.agent).store.try_lock().unwrap();
    let changes: Vec<_> =
        ["a", "b", "a"].map(|rest| [RowChange::put(key(rest), None, Row::default())]).into();
    let mut swaps: Vec<_> =
        changes.iter().map(|one| host.files.swap_rows(SwapRows::new(&host.agent, one))).collect();
    assert!(swaps.iter_mut().all(|swap| block_on(futures_lite::future::poll_once(swap)).is_none()));
    drop(lock);

    let landed: Vec<_> = swaps.into_iter().map(|swap| block_on(swap).is_ok()).collect();
    assert_eq!(landed, [true, true, false]);
    assert_eq!(host.rival().rows().unwrap().len(), 2);
}

#[test]
fn a_store_that_stays_locked_is_busy() {
    let host = Host::new().impatient();
    let _lock = host.rival().files.folder(&host.agent).store.try_lock().unwrap();
    let (lease, changes) = (host.lease("a"), [RowChange::put(key("a"), None, Row::default())]);
    let swap = host.files.swap_rows(SwapRows::new(&host.agent, &changes).with_lease(&lease));
    assert!(matches!(block_on(swap), Err(Error::Busy { .. })));
}

#[test]
fn a_long_skills_prompt_is_kept_once_outside_the_store() {
    let host = Host::new();
    let prompt = "Use the tide table. ".repeat(50);
    let with_prompt = row(&format!(r#"{{"skillsSnapshot": {{"prompt": "{prompt}"}}}}"#));
    let changes = ["a", "b"].map(|rest| RowChange::put(key(rest), None, with_prompt.clone()));
    let versions = host.swap(&changes).unwrap();

    let stored = host.rival().row("a").unwrap();
    assert_eq!(Some(stored.version()), versions[0]);
    let blob = stored.row().skills_prompt_file().unwrap();
    assert_eq!(host.text(&blob), prompt);
    assert_eq!(host.names(), [blob]);
    assert!(!host.text(STORE).contains("tide table"));
}

fn swap_provisionally(host: &Host, edit: impl Fn(&mut Row)) {
    let stored = host.row("a").unwrap();
    let mut row = stored.row().clone();
    edit(&mut row);
    let changes = [RowChange::put(key("a"), Some(stored.version()), row)];
    block_on(host.files.swap_rows(SwapRows::new(&host.agent, &changes).provisional())).unwrap();
}

#[test]
fn a_provisional_change_of_numbers_spares_the_store_and_outlasts_a_hand_edit() {
    let host = Host::new();
    host.patch("a", |row| row.set("label", "Old").unwrap());
    let before = host.text(STORE);
    swap_provisionally(&host, |row| row.set("updatedAt", 7).unwrap());
    assert_eq!(host.text(STORE), before);

    host.put_file(STORE, before.replace("Old", "Newer"));
    assert_eq!(host.rival().row("a").unwrap().row(), &row(r#"{"label":"Newer","updatedAt":7}"#));
    host.rival().patch("a", |row| _ = row.remove("updatedAt"));
    assert_eq!(host.row("a").unwrap().row(), &row(r#"{"label":"Newer"}"#));
}

#[test]
fn a_provisional_change_of_text_goes_into_the_store() {
    let host = Host::new();
    host.patch("a", count_up);
    swap_provisionally(&host, |row| row.set("label", "Garden").unwrap());
    assert!(host.text(STORE).contains("Garden"));
}
