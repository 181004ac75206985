//! Whatever a channel supplies, a key is stable, stays with its agent, and names a plain file.
#![no_main]

use std::time::UNIX_EPOCH;

use turnkeep_session_store::{
    AgentId, DmScope, FixedOffset, Inbound, OpenInput, SessionId, SessionKey, SessionSettings,
    StoreFolder,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let key = SessionKey::new(text);
    assert_eq!(SessionKey::new(key.as_str()), key);
    let _ = (key.agent(), key.rest(), StoreFolder::of_store("/s/sessions.json").name_of(text));

    let mut ids = text.split('|');
    let [agent, channel, peer, account, thread] = [(); 5].map(|()| ids.next().unwrap_or_default());
    let agent = AgentId::new(agent);
    let settings = SessionSettings::default().with_dm_scope(DmScope::PerAccountChannelPeer);
    for inbound in [Inbound::direct(channel, peer), Inbound::group(channel, peer)] {
        let inbound = inbound.with_agent(agent.clone()).with_account(account).with_thread(thread);
        let key = settings.route(&inbound).key().clone();
        assert_eq!(key.agent().as_ref(), Some(&agent));
        assert_eq!(SessionKey::for_agent(&agent, key.as_str()), key);

        let arrival = OpenInput::new(&key, None, SessionId::parse("s").unwrap(), UNIX_EPOCH);
        let opening = arrival.with_inbound(&inbound).open(&settings, &FixedOffset::UTC);
        let name = opening.new_transcript().unwrap();
        assert!(!name.contains(['/', '\\', '\0']) && name.len() <= 255, "{name:?}");
    }
});
