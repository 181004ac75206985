//! A recorded request that is read and written again keeps its content.

use crate::content::{first_missing, of_request};
use crate::recordings::{Tally, exchanges};

#[test]
fn a_request_that_is_read_and_written_again_keeps_its_history() {
    let Some(all) = exchanges() else { return };
    let mut tally = Tally::default();
    for exchange in all {
        let Some(conversation) = exchange.conversation() else { continue };
        let ours = exchange.body_for(&conversation, conversation.messages().to_vec());
        tally.note(exchange, first_missing(&of_request(&exchange.request()), &of_request(&ours)));
    }
    tally.assert_at_least(98, 2700);
}
