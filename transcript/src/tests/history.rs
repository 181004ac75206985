use super::{Session, metered, texts};
use crate::{Draft, Error, Message, PageCursor, TailLimits, Usage};

#[test]
fn the_tail_reads_only_what_its_messages_need() {
    let mut session = Session::new();
    session.chatter(2000);
    let (page, cost) = metered(crate::tail(TailLimits::new(10)), &session.log);
    assert_eq!(page.items().len(), 10);
    assert!(page.older().is_some() && !cost.used_index && cost.bytes < 150_000, "{cost:?}");
}

#[test]
fn the_tail_follows_a_leaf_that_was_moved_outside_its_limits() {
    let mut session = Session::new();
    let first = session.say("first");
    session.chatter(40);
    session.append(Draft::leaf(Some(first)));
    let page = crate::tail(TailLimits::new(5).with_max_bytes(1024)).run(&session.log).unwrap();
    assert_eq!((texts(page.items()), page.older()), (vec!["first".into()], None));
}

#[test]
fn a_huge_message_is_reached_by_cursor_and_shows_its_beginning() {
    let mut session = Session::new();
    session.say("first");
    let huge = session.say(&"x".repeat(300_000));
    let empty = crate::tail(TailLimits::new(5).with_max_bytes(2000)).run(&session.log).unwrap();
    let page = crate::page_before(empty.older().unwrap().clone(), 5).run(&session.log).unwrap();
    let note = format!("[the rest not shown; fetch the entry {:?} for it]", huge.as_str());
    assert_eq!(
        texts(page.items()),
        ["first".to_owned(), format!("{}\n{note}", "x".repeat(65_536))]
    );
}

#[test]
fn a_cursor_that_is_mangled_or_from_another_session_is_refused() {
    assert_eq!("page 2".parse::<PageCursor>(), Err(Error::InvalidCursor));
    let mut session = Session::new();
    session.say("first");
    let error = crate::page_before("pZ29uZQ".parse().unwrap(), 5).run(&session.log).unwrap_err();
    assert_eq!(error, Error::UnknownEntry("gone".into()));
}

#[test]
fn the_last_usage_is_that_of_the_newest_counted_reply_on_the_branch() {
    let mut session = Session::new();
    let counted = |input| Draft::message(Message::assistant("a").with_usage(Usage::new(input, 1)));
    session.append(counted(100));
    let uncounted = session.reply("no figures");
    session.append(counted(900));
    session.append(Draft::leaf(Some(uncounted)));
    let reply = crate::last_usage().run(&session.log).unwrap().unwrap();
    assert_eq!(reply.message().usage().unwrap().input(), 100);
}

#[test]
fn the_outline_has_the_branches_labels_name_and_compactions() {
    let mut session = Session::new();
    let root = session.say("root");
    let compaction = session.append(Draft::compaction("summary", None, 9));
    let left = session.reply("left");
    session.append_all([
        Draft::label(root.clone(), Some("cleared")),
        Draft::label(left.clone(), Some("first try")),
        Draft::leaf(Some(root.clone())),
        Draft::label(root.clone(), None),
        Draft::session_info(" Garden "),
    ]);
    let right = session.reply("right");

    let outline = crate::outline().run(&session.log).unwrap();
    let branches: Vec<_> = outline
        .branches()
        .iter()
        .map(|run| (run.tip(), run.forks_from(), run.is_active()))
        .collect();
    assert_eq!(branches, [(&right, None, true), (&left, Some(&root), false)]);
    assert_eq!(outline.labels(), &[(left.clone(), "first try".into())].into());
    assert_eq!(outline.name(), Some("Garden"));
    assert_eq!(
        (outline.compactions()[0].id(), outline.compactions()[0].is_active()),
        (&compaction, false)
    );
    let entry = crate::find_entry(left).run(&session.log).unwrap().unwrap();
    assert_eq!(entry.message().unwrap().text(), "left");
}
