//! Writes a compaction's summary in layers.

use serde::Deserialize;
use serde_json::json;
use turnkeep_compaction::{AuthorFuture, Authored, Error, SummaryAuthor, SummarySpan};

use super::layers::{self, Layer};

const DETAILS_KEY: &str = "turnkeepRecall";

/// The layers as a compaction entry's `details` store them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    turnkeep_recall: Vec<Layer>,
}

/// A summary author that keeps the layers so far and adds one on top.
#[derive(Debug)]
pub(super) struct LayerAuthor;

impl SummaryAuthor for LayerAuthor {
    fn write<'a>(&'a self, span: &'a mut SummarySpan<'_>) -> AuthorFuture<'a> {
        Box::pin(async {
            let mut layers = previous_layers(span);
            layers.extend(newest_layer(span).await?);
            merge_to_fit(&mut layers, span).await?;
            Ok(Authored::new(layers::render(&layers)).with_detail(DETAILS_KEY, json!(layers)))
        })
    }
}

/// Returns the previous summary's layers. Another writer's summary is one layer for all before it.
fn previous_layers(span: &SummarySpan<'_>) -> Vec<Layer> {
    let Some(previous) = span.previous() else { return Vec::new() };
    let body = span.previous_body().unwrap_or_default();
    let ours = previous.details::<Details>().map(|details| details.turnkeep_recall);
    // A writer that copies details forward leaves ours beside a summary that they do not describe.
    let describes_body =
        |layers: &Vec<Layer>| layers.last().is_some_and(|newest| body.contains(&newest.heading()));
    ours.filter(describes_body).unwrap_or_else(|| {
        vec![Layer { first: None, last: previous.id().clone(), spans: 1, text: body.to_owned() }]
    })
}

async fn newest_layer(span: &mut SummarySpan<'_>) -> Result<Option<Layer>, Error> {
    let Some(layer) = Layer::covering(span.messages()) else { return Ok(None) };
    let room = layer.room_for_text(layers::newest_share(span.max_tokens()), span.estimator());
    Ok(Some(Layer { text: span.summarize(room).await?, ..layer }))
}

async fn merge_to_fit(layers: &mut Vec<Layer>, span: &mut SummarySpan<'_>) -> Result<(), Error> {
    // Each step but the last two removes a layer.
    for _ in 0..=layers.len() {
        let Some(merge) = layers::next_merge(layers, span.max_tokens(), span.estimator()) else {
            break;
        };
        let merged = &layers[merge.layers.clone()];
        let Some(layer) = Layer::joining(merged) else { break };
        let texts: Vec<&str> = merged.iter().map(|layer| layer.text.as_str()).collect();
        let text = span.merge(&texts, layer.room_for_text(merge.tokens, span.estimator())).await?;
        layers.splice(merge.layers, [Layer { text, ..layer }]);
    }
    Ok(())
}
