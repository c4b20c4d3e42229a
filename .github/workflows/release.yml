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
        # The Linux runners are old, so that the builds work with an old libc.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: pipx run 'maturin>=1.9,<2' build --release --out "$RUNNER_TEMP/dist"
      - name: Try the wheel outside the checkout, and pack its programs
        run: |
          name="harness2-$GITHUB_REF_NAME-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')"
          mkdir -p "$RUNNER_TEMP/harness2/bin"
          cp LICENSE THIRD_PARTY_NOTICES.md README.md "$RUNNER_TEMP/harness2"
          cd "$RUNNER_TEMP"
          python3 -m venv venv && venv/bin/pip install --no-index dist/*.whl
          test "$(venv/bin/harness2 --version)" = "harness2 ${GITHUB_REF_NAME#v}"
          venv/bin/harness2 demo
          cp venv/bin/harness2* harness2/bin
          tar -czf "dist/$name.tar.gz" harness2
          cd dist && shasum -a 256 "$name.tar.gz" > "$name.tar.gz.sha256"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: ${{ runner.temp }}/dist/*

  publish:
    needs: build
    if: ${{ !cancelled() }}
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
