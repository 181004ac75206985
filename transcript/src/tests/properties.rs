use fastrand::Rng;
use serde_json::{Value, json};

use super::reference::Reference;
use super::{Session, copied, header, now, random, resume, texts};
use crate::{
    Branch, CommitStatus, DamageKind, Entry, EntryId, Index, Message, ModelRef, TailLimits,
};

const SEEDS: u64 = 250;

/// Runs `check` on random logs, with a page size that makes reads as small as a few bytes.
fn for_random_logs(check: impl Fn(&[u8], u64)) {
    // The last has a compaction that names a link in a loop, which few seeds reach.
    for seed in (0..SEEDS).chain([3744]) {
        let mut random = Rng::with_seed(seed);
        let log = random::log(&mut random);
        let page_bytes = [1, 7, 4096][random.usize(..3)];
        let checked =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&log, page_bytes)));
        assert!(checked.is_ok(), "seed {seed}:\n{}", String::from_utf8_lossy(&log));
    }
}

fn ids<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    entries.into_iter().map(|entry| entry["id"].as_str().unwrap()).collect()
}

fn entry_ids(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.id().as_str()).collect()
}

#[test]
fn backward_resume_equals_the_forward_rebuild() {
    for_random_logs(|log, page_bytes| {
        let reference = Reference::read(log);
        let branch = Branch::resume_with_settings().with_page_bytes(page_bytes).run(log).unwrap();
        assert_eq!(entry_ids(branch.entries()), ids(reference.live()));
        assert_eq!(branch.thinking_level(), Some(reference.thinking_level()));
        assert_eq!(branch.model().map(ModelRef::model_id), reference.model());
    });
}

#[test]
fn a_walk_of_the_index_equals_the_forward_rebuild() {
    for_random_logs(|log, page_bytes| {
        let mut walked = Vec::new();
        crate::walk()
            .with_page_bytes(page_bytes)
            .run_with(log, |batch| walked.extend(batch))
            .unwrap();
        assert_eq!(entry_ids(&walked), ids(Reference::read(log).branch()));
    });
}

#[test]
fn an_index_extended_from_any_byte_has_the_branch_of_the_whole_file() {
    for_random_logs(|log, page_bytes| {
        let cut = Rng::with_seed(log.len() as u64).usize(..log.len());
        let line_end = log[..cut].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        for cut in [cut, line_end] {
            let index = Index::build().with_page_bytes(page_bytes).run(&log[..cut]).unwrap();
            let index = index.extend().with_page_bytes(page_bytes).run(log).unwrap();
            let is_readable = |id: &EntryId| {
                let span = index.tree.span(index.tree.find(id.as_str()).unwrap());
                serde_json::from_slice::<Value>(span.within(log, 0)).is_ok()
            };
            let branch: Vec<EntryId> = index.active_branch().filter(is_readable).collect();
            assert_eq!(json!(branch), json!(ids(Reference::read(log).branch())));
        }
    });
}

#[test]
fn pages_add_up_to_the_whole_history() {
    for_random_logs(|log, page_bytes| {
        let mut page =
            crate::tail(TailLimits::new(3)).with_page_bytes(page_bytes).run(log).unwrap();
        let mut shown = page.items().to_vec();
        while let Some(cursor) = page.older() {
            let scan = crate::page_before(cursor.to_string().parse().unwrap(), 2);
            page = scan.with_page_bytes(page_bytes).run(log).unwrap();
            shown.splice(..0, page.items().iter().cloned());
        }
        let reference = Reference::read(log);
        let is_visible =
            |entry: &&Value| entry["type"] == "message" || entry["type"] == "compaction";
        let expected = ids(reference.branch().into_iter().filter(is_visible));
        let shown: Vec<&str> = shown.iter().map(|item| item.entry_id().unwrap().as_str()).collect();
        // A short first page may open with a compaction from above the branch.
        assert!(shown.ends_with(&expected) && shown.len() <= expected.len() + 1);
    });
}

#[test]
fn a_fork_has_the_context_of_its_source() {
    for_random_logs(|log, page_bytes| {
        let source = resume(log);
        let Some(leaf) = source.leaf() else { return };
        let scan = crate::fork_through(header("child"), leaf.clone()).with_page_bytes(page_bytes);
        let (fork, copy) = copied(scan, log);
        assert_eq!((resume(&copy).items(), fork.leaf()), (source.items(), Some(leaf)));
    });
}

#[test]
fn a_successor_has_the_context_of_its_source_and_at_most_its_anchor_besides() {
    for_random_logs(|log, page_bytes| {
        let source = texts(resume(log).items());
        let (Some(_), copy) =
            copied(crate::successor(header("next")).with_page_bytes(page_bytes), log)
        else {
            return assert!(resume(log).compaction().is_none());
        };
        let mut context = texts(resume(&copy).items());
        if context.len() > source.len() {
            context.remove(1);
        }
        assert_eq!(context, source);
    });
}

#[test]
fn a_repair_keeps_the_context_and_leaves_nothing_to_repair() {
    for_random_logs(|log, page_bytes| {
        let (Some(_), copy) = copied(crate::repair().with_page_bytes(page_bytes), log) else {
            return;
        };
        let repaired = resume(&copy);
        assert_eq!(repaired.items(), &*resume(log).repaired());
        assert!(repaired.damage().iter().all(|damage| damage.kind() != DamageKind::Unreadable));
        assert_eq!(copied(crate::repair(), &copy).0, None);
    });
}

#[test]
fn a_rewrite_changes_only_the_replaced_message_and_a_torn_one_nothing() {
    for_random_logs(|log, page_bytes| {
        // In a loop the originals are ancestors of their own copies, and so stay on the branch.
        let outline = crate::outline().run(log).unwrap();
        if outline.damage().iter().any(|damage| damage.kind() == DamageKind::Cycle) {
            return;
        }
        let reference = Reference::read(log);
        let messages =
            ids(reference.branch().into_iter().filter(|entry| entry["type"] == "message"));
        let Some(target) = Rng::with_seed(log.len() as u64).choice(messages) else { return };
        let branch = resume(log);
        let mut expected = texts(branch.items());
        if let Some(place) =
            branch.items().iter().position(|item| item.entry_id() == Some(&target.into()))
        {
            expected[place] = "new".into();
        }
        let scan = branch.rewrite(vec![(target.into(), Message::user("new"))], None, now());
        let rewrite = scan.with_page_bytes(page_bytes).run(log).unwrap();
        assert_eq!(texts(resume(&[log, rewrite.bytes()].concat()).items()), expected);

        let before = texts(branch.items());
        for cut in (0..rewrite.bytes().len() - 1).rev().step_by(97) {
            let torn = resume(&[log, &rewrite.bytes()[..cut]].concat());
            assert_eq!(texts(torn.items()), before, "torn at byte {cut}");
        }
    });
}

fn assert_same(left: &Branch, right: &Branch) {
    assert_eq!(left.entries(), right.entries());
    assert_eq!(left.off_branch(), right.off_branch());
    assert_eq!(left.items(), right.items());
    assert_eq!(left.repaired(), right.repaired());
    assert_eq!((&left.cursor, left.log_len()), (&right.cursor, right.log_len()));
    // One that has followed the log for longer may know settings that the other has not read.
    assert!(right.model().is_none_or(|model| left.model() == Some(model)));
    assert!(right.thinking_level().is_none_or(|level| left.thinking_level() == Some(level)));
}

/// Committed entries are never parsed, so this also shows that parsing undoes encoding.
#[test]
fn committing_or_absorbing_a_batch_equals_resuming_after_it() {
    for seed in 0..SEEDS / 8 {
        let mut random = Rng::with_seed(seed);
        let (mut session, mut follower, mut ids) = (Session::new(), Branch::empty(), Vec::new());
        for _ in 0..20 {
            let drafts: Vec<_> =
                (0..random.usize(1..4)).map(|_| random::draft(&mut random, &ids)).collect();
            ids.extend(session.append_all(drafts));
            if follower.absorb(&session.log[follower.log_len() as usize..])
                == CommitStatus::NeedsResume
            {
                follower = resume(&session.log);
            }
            let fresh =
                Branch::resume().with_page_bytes(random.u64(1..64)).run(&session.log).unwrap();
            assert_eq!(fresh.damage(), [], "seed {seed}");
            assert_same(&session.branch, &fresh);
            assert_same(&follower, &fresh);
        }
    }
}

#[test]
fn an_append_continues_the_conversation_of_any_log() {
    for_random_logs(|log, _| {
        let mut session = Session::open(log[..log.len() - log.len() % 5].to_vec());
        let mut expected = texts(session.branch.items());
        session.say("next");
        expected.push("next".into());
        assert_eq!(texts(resume(&session.log).items()), expected);
    });
}
