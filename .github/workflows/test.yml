name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # Debian serves every architecture from one archive, which the cross builds need.
    container:
      image: debian:12
      # ThreadSanitizer must be able to turn address randomization off.
      options: --security-opt seccomp=unconfined
    timeout-minutes: 60 # with cold caches, llama.cpp is built too
    env:
      XDG_CACHE_HOME: /tmp/cache
    steps:
      - name: Install what the actions below need
        run: |
          apt-get -qq update
          apt-get -qq install --yes --no-install-recommends bzip2 ca-certificates git zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: /tmp/cache/qtune
          key: ${{ matrix.runner }}-${{ hashFiles('.ci/**', 'tests/e2e/requirements.txt', 'tests/tools/**') }}
      - run: ./bootstrap test
      - run: .ci/lint
