# Runs the parts of .ci/run side by side, and the slow checks once a week.
# docs/testing.md says what each job needs.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  # This is the oldest Rust that we support, and .ci/api-listing reads the JSON of its rustdoc.
  RUSTUP_TOOLCHAIN: "1.95.0"

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - &checkout
        uses: actions/checkout@v5
        with:
          persist-credentials: false
      - &rust
        name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - &micromamba
        uses: mamba-org/setup-micromamba@v2
      - run: .ci/lint

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - *checkout
      - *rust
      - run: .ci/test

  full:
    runs-on: ubuntu-latest
    # One test gives a file to another user and one mounts a small disk, which takes root.
    container:
      image: rust:1.95.0-bookworm
      options: --privileged
    steps:
      - *checkout
      # Without the secret this job fails. GitHub would count a skipped job as passed.
      - &shared
        name: Fetch the test data that is not in the repository
        env:
          ARCHIVE: ${{ secrets.TURNKEEP_SHARED_URL }}
        run: |
          mkdir ../shared
          curl --silent --show-error --fail --location "${ARCHIVE:?the secret TURNKEEP_SHARED_URL is not set}" |
            tar -xz --no-same-owner -C ../shared
      - *micromamba
      - run: .ci/full

  packages:
    runs-on: ubuntu-latest
    steps:
      - *checkout
      - *rust
      - run: .ci/public-api
      - run: .ci/packages

  slow:
    if: &weekly github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    steps:
      - *checkout
      - *shared
      - *rust
      - run: .ci/slow

  fuzz:
    if: *weekly
    runs-on: ubuntu-latest
    steps:
      - *checkout
      - *rust
      - run: cargo install --locked cargo-fuzz
      - run: fuzz/run
      - name: Keep the inputs that failed
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: fuzz-artifacts
          path: fuzz/artifacts
