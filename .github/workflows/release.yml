name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # An old runner, so that the binaries work with an old libc.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo install --locked --path . --root "$RUNNER_TEMP/harness2"
      - name: Try it outside the checkout, and pack it
        run: |
          name="harness2-$GITHUB_REF_NAME-$(uname -m)-linux"
          cp LICENSE THIRD_PARTY_NOTICES.md README.md "$RUNNER_TEMP/harness2"
          cd "$RUNNER_TEMP"
          test "$(harness2/bin/harness2 --version)" = "harness2 ${GITHUB_REF_NAME#v}"
          harness2/bin/harness2 demo
          tar --exclude='.crates*' -czf "$name.tar.gz" harness2
          sha256sum "$name.tar.gz" > "$name.tar.gz.sha256"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: ${{ runner.temp }}/harness2-*.tar.gz*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./harness2-*
        env:
          GH_TOKEN: ${{ github.token }}
