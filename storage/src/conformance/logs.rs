//! Conformance checks for logs.

use futures_lite::future::zip;

use super::scene::{Outcome, Scene, checks, expect_eq, expect_match};
use crate::{Append, Durability, Error, ReadLog, Remove, Rename};

const LOG: &str = "a.jsonl";
const OTHER: &str = "b.jsonl";

checks![
    any_range_gives_the_bytes_that_were_appended,
    an_empty_log_is_not_a_missing_one,
    an_append_at_the_wrong_position_is_a_conflict,
    a_repeated_append_writes_once,
    one_of_two_racing_appends_wins,
    a_log_that_was_made_again_is_told_apart,
    a_rename_moves_the_log,
    a_rename_replaces_only_what_it_names,
    a_removal_says_whether_the_log_was_there,
    every_kind_of_log_is_listed,
    pages_of_logs_run_by_name_under_a_prefix,
    a_name_cannot_lead_outside,
];

async fn any_range_gives_the_bytes_that_were_appended(scene: &Scene<'_>) -> Outcome {
    let long: Vec<u8> = (0..200_000_u32).map(|number| (number % 251) as u8).collect();
    let lease = scene.lease("a").await?;
    let (mut whole, mut end) = (Vec::new(), None);
    for bytes in [
        &b"{\"text\":\"\\u0000 \\ud83d\"}\r\n"[..],
        b"\0\xff\xfe not text\n",
        &long,
        b"\n",
        b"no newline",
    ] {
        end = Some(
            scene
                .first
                .append(Append::new(&lease, LOG, end, bytes).with_durability(Durability::Power))
                .await?,
        );
        whole.extend_from_slice(bytes);
    }

    let len = whole.len() as u64;
    expect_eq!(end.map(|end| end.len()), Some(len));
    let offsets =
        [0, 1, 25, 26, 27, 39, 65_575, 131_111, len - 11, len - 1, len, len + 1, u64::MAX];
    let slice = |from: u64, to: u64| {
        (from.min(len), &whole[from.min(len) as usize..to.min(len) as usize], end)
    };
    for from in offsets {
        for to in offsets.into_iter().filter(|&to| to >= from) {
            let chunk = scene.read(ReadLog::range(&scene.agent, LOG, from..to)).await?;
            expect_eq!((chunk.offset(), chunk.bytes(), Some(chunk.end())), slice(from, to));
        }
    }
    for count in offsets {
        let chunk = scene.read(ReadLog::last(&scene.agent, LOG, count)).await?;
        expect_eq!(
            (chunk.offset(), chunk.bytes(), Some(chunk.end())),
            slice(len.saturating_sub(count), len)
        );
    }
    Ok(())
}

async fn an_empty_log_is_not_a_missing_one(scene: &Scene<'_>) -> Outcome {
    let empty = scene.create(LOG, b"").await?;
    expect_eq!(scene.text(LOG).await?.as_deref(), Some(""));
    let lease = scene.lease("a").await?;
    let end = scene.append(&lease, LOG, Some(empty), b"one\n").await?;
    expect_eq!(scene.append(&lease, LOG, Some(end), b"").await?.len(), 4);
    expect_eq!(scene.text(LOG).await?.as_deref(), Some("one\n"));
    Ok(())
}

async fn an_append_at_the_wrong_position_is_a_conflict(scene: &Scene<'_>) -> Outcome {
    let lease = scene.lease("a").await?;
    let stale = scene.append(&lease, LOG, None, b"one\n").await?;
    let end = scene.append(&lease, LOG, Some(stale), b"two\n").await?;
    expect_match!(
        scene.append(&lease, LOG, Some(stale), b"six\n").await,
        Err(Error::Conflict { .. })
    );
    expect_match!(scene.append(&lease, LOG, None, b"six\n").await, Err(Error::Conflict { .. }));
    expect_match!(
        scene.append(&lease, OTHER, Some(end), b"six\n").await,
        Err(Error::Conflict { .. })
    );
    expect_eq!(scene.text(LOG).await?.as_deref(), Some("one\ntwo\n"));
    expect_eq!(scene.text(OTHER).await?, None);
    Ok(())
}

async fn a_repeated_append_writes_once(scene: &Scene<'_>) -> Outcome {
    let lease = scene.lease("a").await?;
    let one = scene.append(&lease, LOG, None, b"one\n").await?;
    expect_eq!(scene.append(&lease, LOG, None, b"one\n").await?, one);
    let two = scene.append(&lease, LOG, Some(one), b"two\n").await?;
    expect_eq!(scene.append(&lease, LOG, Some(one), b"two\n").await?, two);
    // The same bytes at a new position are new.
    scene.append(&lease, LOG, Some(two), b"two\n").await?;
    expect_match!(
        scene.append(&lease, LOG, Some(one), b"two\n").await,
        Err(Error::Conflict { .. })
    );
    expect_eq!(scene.text(LOG).await?.as_deref(), Some("one\ntwo\ntwo\n"));
    Ok(())
}

async fn one_of_two_racing_appends_wins(scene: &Scene<'_>) -> Outcome {
    let lease = scene.lease("a").await?;
    let (mut expected, mut end) = (String::new(), None);
    for _ in 0..5 {
        let (line, won, lost) = match zip(
            scene.append(&lease, LOG, end, b"one\n"),
            scene.append(&lease, LOG, end, b"two\n"),
        )
        .await
        {
            (Ok(won), lost) => ("one\n", won, lost),
            (lost, won) => ("two\n", won?, lost),
        };
        expect_match!(lost, Err(Error::Conflict { .. }));
        expected.push_str(line);
        end = Some(won);
    }
    expect_eq!(scene.text(LOG).await?, Some(expected));
    Ok(())
}

async fn a_log_that_was_made_again_is_told_apart(scene: &Scene<'_>) -> Outcome {
    let lease = scene.lease("a").await?;
    let early = scene.append(&lease, LOG, None, b"one\n").await?;
    let old = scene.append(&lease, LOG, Some(early), b"two\n").await?;
    let since = |end| ReadLog::range(&scene.agent, LOG, 4..8).extending(end);
    expect_eq!(scene.read(since(early)).await?.bytes(), b"two\n");

    scene.first.remove(Remove::new(&scene.agent, LOG).with_lease(&lease)).await?;
    scene.append(&lease, LOG, None, b"six\nten\n").await?;
    expect_match!(scene.second.read(since(old)).await, Err(Error::Conflict { .. }));
    expect_match!(
        scene.append(&lease, LOG, Some(old), b"more\n").await,
        Err(Error::Conflict { .. })
    );
    Ok(())
}

async fn a_rename_moves_the_log(scene: &Scene<'_>) -> Outcome {
    let temp = scene.first.layout(&scene.agent).temp_name();
    scene.create(&temp, b"one\n").await?;
    let rename = Rename::new(&scene.agent, &temp, LOG);
    let end = scene.first.rename(rename).await?;
    expect_eq!(scene.text(&temp).await?, None);
    expect_match!(
        scene.first.rename(Rename::new(&scene.agent, &temp, OTHER)).await,
        Err(Error::NotFound { .. })
    );
    scene.append(&scene.lease("a").await?, LOG, Some(end), b"two\n").await?;
    expect_eq!(scene.text(LOG).await?.as_deref(), Some("one\ntwo\n"));
    Ok(())
}

async fn a_rename_replaces_only_what_it_names(scene: &Scene<'_>) -> Outcome {
    let lease = scene.lease("a").await?;
    let stale = scene.append(&lease, LOG, None, b"one\n").await?;
    let old = scene.append(&lease, LOG, Some(stale), b"two\n").await?;
    scene.append(&lease, OTHER, None, b"six\nten\n").await?;
    let rename = Rename::new(&scene.agent, OTHER, LOG).with_lease(&lease);
    expect_match!(scene.first.rename(rename).await, Err(Error::Conflict { .. }));
    expect_match!(scene.first.rename(rename.replacing(stale)).await, Err(Error::Conflict { .. }));
    expect_eq!(scene.text(LOG).await?.as_deref(), Some("one\ntwo\n"));

    let new = scene.first.rename(rename.replacing(old)).await?;
    let since = |end| ReadLog::last(&scene.agent, LOG, 8).extending(end);
    expect_eq!(scene.read(since(new)).await?.bytes(), b"six\nten\n");
    expect_match!(scene.second.read(since(old)).await, Err(Error::Conflict { .. }));
    expect_match!(
        scene.append(&lease, LOG, Some(old), b"more\n").await,
        Err(Error::Conflict { .. })
    );
    Ok(())
}

async fn a_removal_says_whether_the_log_was_there(scene: &Scene<'_>) -> Outcome {
    scene.create(LOG, b"one\n").await?;
    expect_eq!(scene.first.remove(Remove::new(&scene.agent, LOG)).await?, true);
    expect_eq!(scene.first.remove(Remove::new(&scene.agent, LOG)).await?, false);
    expect_eq!(scene.text(LOG).await?, None);
    Ok(())
}

async fn every_kind_of_log_is_listed(scene: &Scene<'_>) -> Outcome {
    let blob = format!("skills-prompts/sha256/ab/{}.txt", "ab".repeat(32));
    let names = [
        "Z.jsonl",
        "a-topic-%C3%A9.jsonl",
        "a.jsonl.reset.2026-06-15T09-30-00.123Z",
        "a.trajectory-path.json",
        &blob,
    ];
    for name in names.into_iter().rev() {
        scene.create(name, name.as_bytes()).await?;
    }
    scene.put("a", None, "not a log").await?;
    let listed = scene.second.list(&scene.agent).await?;
    let listed: Vec<_> =
        listed.iter().map(|log| (log.name(), log.size(), log.is_locked())).collect();
    expect_eq!(listed, names.map(|name| (name, name.len() as u64, false)));
    Ok(())
}

async fn pages_of_logs_run_by_name_under_a_prefix(scene: &Scene<'_>) -> Outcome {
    for name in ["b%2.jsonl", "a.jsonl", "b%1.jsonl", "b%3.jsonl", "b0.jsonl"] {
        scene.create(name, b"one\n").await?;
    }
    let first = crate::LogPage::new(&scene.agent, "b%", 2);
    for (page, expected) in [
        (first, &["b%1.jsonl", "b%2.jsonl", "b%3.jsonl"][..]),
        (first.starting_after("a"), &["b%1.jsonl", "b%2.jsonl", "b%3.jsonl"]),
        (first.starting_after("b%2.jsonl"), &["b%3.jsonl"]),
    ] {
        let logs = scene.second.list_page(page).await?;
        let count = if logs.len() > page.limit() { usize::MAX } else { page.limit() };
        let names = Vec::from_iter(logs.iter().map(|log| log.name()));
        expect_eq!(names, Vec::from_iter(expected.iter().copied().take(count)));
    }
    Ok(())
}

async fn a_name_cannot_lead_outside(scene: &Scene<'_>) -> Outcome {
    let lease = scene.lease("a").await?;
    scene.append(&lease, LOG, None, b"one\n").await?;
    for name in ["", "..", "../a.jsonl", "inner/../../a.jsonl", "a\0.jsonl"] {
        let rename = Rename::new(&scene.agent, LOG, name).with_lease(&lease);
        expect_match!(
            scene.append(&lease, name, None, b"one\n").await,
            Err(Error::InvalidName { .. })
        );
        expect_match!(
            scene.first.read(ReadLog::last(&scene.agent, name, 1)).await,
            Err(Error::InvalidName { .. })
        );
        expect_match!(
            scene.first.remove(Remove::new(&scene.agent, name)).await,
            Err(Error::InvalidName { .. })
        );
        expect_match!(scene.first.rename(rename).await, Err(Error::InvalidName { .. }));
    }
    Ok(())
}
