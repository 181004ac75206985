//! Takes samples as OpenClaw's side does: a warm-up, then the median of 5 to 200.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::Result;

const MAX_SAMPLES: usize = 200;

/// The time of one call. Its result is freed afterwards, as OpenClaw's garbage is between samples.
pub(crate) fn median<T>(mut call: impl FnMut() -> Result<T>) -> Result<Duration> {
    median_of(|| time(&mut call))
}

/// The time of one call, where a sample is `batch` of them. Calls are numbered from 0.
pub(crate) fn batched<T>(
    batch: u32,
    max_samples: usize,
    mut call: impl FnMut(usize) -> Result<T>,
) -> Result<Duration> {
    let mut numbers = 0..;
    sample(max_samples, || {
        let mut calls = numbers.by_ref().take(batch as usize);
        Ok(time(|| calls.try_for_each(|number| call(number).map(black_box).map(drop)))? / batch)
    })
}

/// For work that needs a fresh start each time. `once` makes that, and calls [`time`].
pub(crate) fn median_of(once: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    sample(MAX_SAMPLES, once)
}

pub(crate) fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let started = Instant::now();
    let _result = black_box(work()?);
    Ok(started.elapsed())
}

pub(crate) fn sample(most: usize, mut once: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut take = |least: usize, most: usize, seconds: u64| -> Result<Vec<Duration>> {
        let (mut samples, end) = (Vec::new(), Instant::now() + Duration::from_secs(seconds));
        while samples.len() < least || (samples.len() < most && Instant::now() < end) {
            samples.push(once()?);
        }
        Ok(samples)
    };
    take(1, most / 3, 1)?;
    let mut samples = take(5, most, 3)?;
    samples.sort_unstable();
    Ok(samples[samples.len() / 2])
}
