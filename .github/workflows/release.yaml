name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  linux:
    name: Functions and stepup for Linux on ${{ matrix.architecture }}
    strategy:
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04, flag: ""}
          - {architecture: arm64, runner: ubuntu-24.04-arm, flag: --arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust, cargo-lambda and Zig
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          python3 -m venv "$RUNNER_TEMP/tools"
          "$RUNNER_TEMP/tools/bin/pip" install --no-deps --requirement lab/requirements/lambda.txt
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      - name: Check that the tag is the version
        run: test "v$(cargo pkgid stepup-cli | sed 's/.*[@#]//')" = "$GITHUB_REF_NAME"
      - run: scripts/release ${{ matrix.flag }}
      - run: dist/stepup demo
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.architecture }}
          path: target/*.tar.gz
          if-no-files-found: error

  macos:
    name: stepup for macOS
    runs-on: macos-15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: cargo build --locked --release --package stepup-cli
      - run: target/release/stepup demo
      - run: tar -C target/release -czf "target/stepup-${GITHUB_REF_NAME#v}-macos-arm64.tar.gz" stepup
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: target/*.tar.gz
          if-no-files-found: error

  publish:
    name: Attach the archives to the tag
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
