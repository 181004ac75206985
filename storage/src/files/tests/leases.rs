use futures_lite::future::poll_once;

use super::*;

#[test]
fn waiters_get_a_key_in_the_order_in_which_they_asked() {
    let (host, key) = (Host::new(), key("main"));
    let mut holder = host.lease("main");
    let request = LeaseRequest::new(&host.agent, &key, host.settings);
    let mut waiting: Vec<_> = (0..5).map(|_| host.files.lease(request)).collect();
    assert!(waiting.iter_mut().all(|waiter| block_on(poll_once(waiter)).is_none()));

    drop(waiting.remove(2));
    while !waiting.is_empty() {
        host.release(holder);
        assert!(waiting[1..].iter_mut().rev().all(|later| block_on(poll_once(later)).is_none()));
        holder = block_on(waiting.remove(0)).unwrap();
    }
}

#[test]
fn a_lease_excludes_another_opener_until_it_is_dropped() {
    let host = Host::new();
    let rival = host.rival().impatient();
    let lease = host.lease("main");

    assert!(matches!(rival.try_lease("main"), Err(Error::Busy { .. })));
    assert_eq!(block_on(rival.files.leased(&rival.agent)).unwrap(), [key("main")]);
    assert!(matches!(rival.append(&lease, None, "a\n"), Err(Error::LeaseLost { .. })));
    drop(lease);
    eventually(|| rival.try_lease("main").is_ok());
}

#[test]
fn an_acquisition_dropped_midway_frees_the_key() {
    let (host, key) = (Host::new(), key("main"));
    for polls in 0..50 {
        let mut acquiring = host.files.lease(LeaseRequest::new(&host.agent, &key, host.settings));
        (0..polls).find_map(|_| block_on(poll_once(&mut acquiring)));
    }
    assert!(host.rival().try_lease("main").is_ok());
}

#[test]
fn an_append_dropped_midway_never_lands_after_the_next_holder_is_in() {
    let host = Host::new();
    let line = vec![b'a'; 64 * 1024];
    for round in 0..100 {
        let lease = host.lease("main");
        let mut appending = host.files.append(Append::new(&lease, LOG, host.end(), &line));
        (0..round * 10).find_map(|_| block_on(poll_once(&mut appending)));
        drop(appending);
        drop(lease);

        let next = host.lease("main");
        let end = host.append(&next, host.end(), "").unwrap();
        assert_eq!(end.len() % line.len() as u64, 0);
        assert_eq!(host.end(), Some(end));
    }
}

#[test]
fn a_holder_whose_claim_was_removed_by_hand_writes_nothing() {
    let host = Host::new();
    let lease = host.lease("main");
    fs::remove_dir_all(host.path(".sessions.json.locks")).unwrap();

    assert!(matches!(host.append(&lease, None, "a\n"), Err(Error::LeaseLost { .. })));
    let changes = [RowChange::put(key("main"), None, Row::default())];
    let swap = host.files.swap_rows(SwapRows::new(&host.agent, &changes).with_lease(&lease));
    assert!(matches!(block_on(swap), Err(Error::LeaseLost { .. })));

    host.release(lease);
    let _again = host.lease("main");
    assert!(matches!(host.rival().impatient().try_lease("main"), Err(Error::Busy { .. })));
}

#[test]
fn leases_that_have_ended_leave_no_files() {
    let host = Host::new();
    let rival = host.rival();
    (0..20).for_each(|index| rival.release(rival.lease(&format!("cron:{index}"))));
    drop(rival);
    assert_eq!(fs::read_dir(host.path(".sessions.json.locks")).unwrap().count(), 0);
}

#[test]
fn a_lease_outlasts_the_opening_of_many_other_agents() {
    let host = Host::new();
    let lease = host.lease("main");
    for index in 0..100 {
        block_on(host.files.list(&AgentId::new(&format!("agent{index}")))).unwrap();
    }
    assert!(host.files.stores.lock().len() <= super::super::MAX_OPEN_STORES);
    assert_eq!(host.append(&lease, None, "a\n").unwrap().len(), 2);
}
