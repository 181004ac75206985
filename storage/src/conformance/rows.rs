//! Conformance checks for rows.

use futures_lite::future::zip;

use super::scene::{
    Broken, Outcome, Scene, checks, expect_eq, expect_match, key, labelled, parse_row, row,
};
use crate::{Error, ReadRows, RowChange, RowPage};

checks![
    an_unknown_agent_has_nothing,
    a_row_is_read_with_the_version_that_wrote_it,
    a_stale_version_is_a_conflict,
    a_swap_is_all_or_nothing,
    the_later_of_two_changes_to_one_row_wins,
    rows_keep_the_order_of_their_creation,
    pages_run_newest_first_under_a_prefix,
    a_provisional_swap_is_seen_and_counted_like_any_other,
    rows_keep_unknown_fields_and_odd_text,
    keys_are_taken_literally,
    racing_swaps_lose_no_update,
    agents_are_listed_and_kept_apart,
];

async fn an_unknown_agent_has_nothing(scene: &Scene<'_>) -> Outcome {
    expect_eq!(scene.rows().await?, []);
    expect_eq!(scene.first.read_rows(ReadRows::one(&scene.agent, &key("a"))).await?.len(), 0);
    expect_eq!(scene.text("a.jsonl").await?, None);
    expect_eq!(scene.first.list(&scene.agent).await?, []);
    expect_eq!(scene.first.leased(&scene.agent).await?, []);
    expect_eq!(scene.first.agents().await?.contains(&scene.agent), false);
    Ok(())
}

async fn a_row_is_read_with_the_version_that_wrote_it(scene: &Scene<'_>) -> Outcome {
    scene.put("other", None, "other").await?;
    let mut version = None;
    for label in ["one", "two"] {
        let written = scene.put("a", version, label).await?;
        expect_eq!(Some(written) == version, false);
        let found = scene.second.read_rows(ReadRows::one(&scene.agent, &key("a"))).await?;
        let found: Vec<_> =
            found.iter().map(|stored| (stored.row().to_json(), stored.version())).collect();
        expect_eq!(found, [(row(label).to_json(), written)]);
        version = Some(written);
    }
    Ok(())
}

async fn a_stale_version_is_a_conflict(scene: &Scene<'_>) -> Outcome {
    let stale = scene.put("a", None, "one").await?;
    let current = scene.other_process().put("a", Some(stale), "two").await?;
    for change in [
        RowChange::put(key("a"), Some(stale), row("three")),
        RowChange::put(key("a"), None, row("three")),
        RowChange::remove(key("a"), stale),
        RowChange::put(key("absent"), Some(current), row("three")),
        RowChange::remove(key("absent"), current),
    ] {
        expect_match!(scene.swap(&[change]).await, Err(Error::Conflict { .. }));
    }
    expect_eq!(scene.rows().await?, labelled(&[("a", "two")]));
    Ok(())
}

async fn a_swap_is_all_or_nothing(scene: &Scene<'_>) -> Outcome {
    let (kept, doomed) = (scene.put("a", None, "one").await?, scene.put("b", None, "one").await?);
    scene.put("z", None, "one").await?;
    let changes = [
        RowChange::put(key("a"), Some(kept), row("two")),
        RowChange::remove(key("b"), doomed),
        RowChange::put(key("c"), None, row("two")),
        RowChange::put(key("z"), None, row("two")),
    ];
    expect_match!(scene.swap(&changes).await, Err(Error::Conflict { .. }));
    expect_eq!(scene.rows().await?, labelled(&[("a", "one"), ("b", "one"), ("z", "one")]));

    expect_match!(scene.swap(&changes[..3]).await?.as_slice(), [Some(_), None, Some(_)]);
    expect_eq!(scene.swap(&[]).await?, []);
    expect_eq!(scene.rows().await?, labelled(&[("a", "two"), ("z", "one"), ("c", "two")]));
    Ok(())
}

async fn the_later_of_two_changes_to_one_row_wins(scene: &Scene<'_>) -> Outcome {
    let version = scene.put("a", None, "one").await?;
    // Both are held against the row as it was before the swap.
    let stale = [RowChange::remove(key("a"), version), RowChange::put(key("a"), None, row("two"))];
    expect_match!(scene.swap(&stale).await, Err(Error::Conflict { .. }));
    scene
        .swap(&["two", "three"].map(|label| RowChange::put(key("a"), Some(version), row(label))))
        .await?;
    expect_eq!(scene.rows().await?, labelled(&[("a", "three")]));
    Ok(())
}

async fn rows_keep_the_order_of_their_creation(scene: &Scene<'_>) -> Outcome {
    let (changed, removed) =
        (scene.put("m", None, "old").await?, scene.put("z", None, "old").await?);
    scene.swap(&["y", "b", "k"].map(|name| RowChange::put(key(name), None, row("old")))).await?;
    scene.put("m", Some(changed), "new").await?;
    scene.swap(&[RowChange::remove(key("z"), removed)]).await?;
    scene.put("z", None, "new").await?;
    expect_eq!(
        scene.rows().await?,
        labelled(&[("m", "new"), ("y", "old"), ("b", "old"), ("k", "old"), ("z", "new")])
    );
    Ok(())
}

async fn pages_run_newest_first_under_a_prefix(scene: &Scene<'_>) -> Outcome {
    let rows =
        [("u%1", "5"), ("u%2", "9"), ("ux", "7"), ("u%3", "5"), ("u%4", "null"), ("u%é", "5")];
    for (name, updated) in rows {
        let row = parse_row(&format!(r#"{{"sessionId":"s1","updatedAt":{updated}}}"#));
        scene.swap(&[RowChange::put(key(name), None, row)]).await?;
    }
    let (prefix, mut listed) = (key("u%"), Vec::new());
    loop {
        let mut page = RowPage::new(prefix.as_str(), 2);
        if let Some((recency, key)) = listed.last() {
            page = page.starting_after(*recency, key);
        }
        let found = page.select(scene.second.read_rows(ReadRows::paged(&scene.agent, page)).await?);
        if found.is_empty() {
            break;
        }
        listed.extend(found.iter().map(|row| (RowPage::recency(row.row()), row.key().clone())));
    }
    let expected = [(9, "u%2"), (5, "u%é"), (5, "u%3"), (5, "u%1"), (0, "u%4")];
    expect_eq!(listed, expected.map(|(recency, name)| (recency, key(name))));
    Ok(())
}

async fn a_provisional_swap_is_seen_and_counted_like_any_other(scene: &Scene<'_>) -> Outcome {
    let (lease, mut changed) = (scene.lease("a").await?, row("one"));
    let mut version = scene.put("a", None, "one").await?;
    for step in 2..7 {
        changed.touch(std::time::UNIX_EPOCH + std::time::Duration::from_secs(step));
        let changes = [RowChange::put(key("a"), Some(version), changed.clone())];
        let swap = crate::SwapRows::new(&scene.agent, &changes).with_lease(&lease);
        let written = match step {
            5 => scene.first.sync_and_swap(swap).await?,
            _ => scene.first.swap_rows(swap.provisional()).await?,
        };
        expect_match!(scene.other_process().swap(&changes).await, Err(Error::Conflict { .. }));
        expect_eq!(scene.rows().await?, [(key("a"), changed.to_json())]);
        let read = scene.second.read_rows(ReadRows::one(&scene.agent, &key("a"))).await?;
        expect_eq!(Vec::from_iter(read.iter().map(|stored| Some(stored.version()))), written);
        version = read[0].version();
    }
    expect_match!(scene.second.count_rows(&scene.agent).await?, None | Some(1));
    scene.other_process().swap(&[RowChange::remove(key("a"), version)]).await?;
    scene.put("a", None, "one").await?;
    expect_eq!(scene.rows().await?, labelled(&[("a", "one")]));
    Ok(())
}

async fn rows_keep_unknown_fields_and_odd_text(scene: &Scene<'_>) -> Outcome {
    let odd = parse_row(
        r#"{"zebra":{"z":1,"a":[1.50,12345678901234567890123]},"sessionId":"s1","updatedAt":1,"note":"\u0000 \ud83d é'\\"}"#,
    );
    scene.swap(&[RowChange::put(key("a"), None, odd.clone())]).await?;
    expect_eq!(scene.rows().await?, [(key("a"), odd.to_json())]);
    Ok(())
}

async fn keys_are_taken_literally(scene: &Scene<'_>) -> Outcome {
    // Irregular, so that it cannot be compressed into an index entry.
    let long: String = (1..2000_u64).map(|number| (number.pow(5) % 9973).to_string()).collect();
    let (long_one, long_two) = (format!("{long}1"), format!("{long}2"));
    let names = ["a", "a\0b", "a\0c", "a%", "a'\"\\", "../a", "é😀", &long_one, &long_two];
    let mut leases = Vec::new();
    for (index, name) in names.iter().enumerate() {
        leases.push(scene.try_lease(name).await?);
        scene.put(name, None, &index.to_string()).await?;
    }
    let leased = scene.second.leased(&scene.agent).await?;
    for (index, name) in names.iter().enumerate() {
        let found = scene.second.read_rows(ReadRows::one(&scene.agent, &key(name))).await?;
        let found: Vec<_> =
            found.iter().map(|stored| (stored.key().clone(), stored.row().to_json())).collect();
        expect_eq!(found, labelled(&[(name, &index.to_string())]));
        expect_eq!(leased.contains(&key(name)), true);
    }
    Ok(())
}

async fn racing_swaps_lose_no_update(scene: &Scene<'_>) -> Outcome {
    const EACH: usize = 10;

    /// Adds one letter to the row's label, `EACH` times.
    async fn lengthen(scene: &Scene<'_>) -> Outcome {
        let mut done = 0;
        while done < EACH {
            let found = scene.first.read_rows(ReadRows::one(&scene.agent, &key("a"))).await?;
            let stored = found.first().ok_or_else(|| Broken("the row vanished".into()))?;
            let longer = row(&"x".repeat(stored.row().to_json().matches('x').count() + 1));
            futures_lite::future::yield_now().await;
            match scene.swap(&[RowChange::put(key("a"), Some(stored.version()), longer)]).await {
                Err(Error::Conflict { .. }) => {}
                outcome => done += outcome.map(|_| 1)?,
            }
        }
        Ok(())
    }

    scene.put("a", None, "").await?;
    let (here, there) = zip(lengthen(scene), lengthen(&scene.other_process())).await;
    here.and(there)?;
    expect_eq!(scene.rows().await?, labelled(&[("a", &"x".repeat(2 * EACH))]));
    Ok(())
}

async fn agents_are_listed_and_kept_apart(scene: &Scene<'_>) -> Outcome {
    let other = scene.other_agent();
    other.create("a.jsonl", b"theirs\n").await?;
    scene.put("a", None, "ours").await?;
    let agents = scene.second.agents().await?;
    expect_eq!([&scene.agent, &other.agent].map(|agent| agents.contains(agent)), [true, true]);
    expect_eq!(agents.is_sorted_by(|earlier, later| earlier.as_str() < later.as_str()), true);
    expect_eq!(other.rows().await?, []);
    expect_eq!(scene.text("a.jsonl").await?, None);
    expect_eq!(scene.second.list(&scene.agent).await?, []);

    let _ours = scene.lease("a").await?;
    expect_eq!(scene.second.leased(&other.agent).await?, []);
    other.try_lease("a").await?;
    Ok(())
}
