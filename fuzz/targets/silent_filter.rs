//! However a reply is chunked, the stream shows exactly what the whole reply would deliver.
#![no_main]

use turnkeep_context::{SilentFilter, deliverable};

libfuzzer_sys::fuzz_target!(|chunks: &str| {
    let (mut filter, mut shown) = (SilentFilter::new(), String::new());
    for chunk in chunks.split('|') {
        shown += filter.push(chunk);
    }
    shown += &filter.finish();
    assert_eq!(shown, deliverable(&chunks.replace('|', "")).unwrap_or_default());
});
