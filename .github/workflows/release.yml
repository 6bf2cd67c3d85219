# Drafts a release, with a bundle for each architecture, when a version's tag is pushed.
# It is checked by actionlint, and has never run.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    strategy:
      matrix:
        script: [run, release]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: "1.95.0"
      SCRIPT: ${{ matrix.script }}
      # Ubuntu's own Chromium is a snap.
      CHROMIUM: google-chrome
    steps:
      # The upgrade test builds an earlier commit.
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - uses: actions/setup-node@v5
        with: {node-version: "20"}
      - uses: mamba-org/setup-micromamba@v2
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - name: Run the checks
        run: bash ".ci/$SCRIPT"

  bundle:
    strategy:
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
      RUSTUP_TOOLCHAIN: "1.95.0"
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - name: Install the tools
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          pip install --requirement .ci/lambda.txt
      - name: Build the bundle
        run: infra/release/bundle "$ARCHITECTURE"
      - name: See that its CLI runs, and has the tag's version
        run: |
          cli="target/release-bundle/tidegate-${GITHUB_REF_NAME#v}-$ARCHITECTURE/tidegate"
          "$cli" demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: target/release-bundle/*.tar.gz*
          if-no-files-found: error

  draft:
    needs: [check, bundle]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with: {merge-multiple: true}
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag ./*.tar.gz*
