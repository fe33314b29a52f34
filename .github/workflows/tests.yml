name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - name: Limit paths to 260 characters, as on a new laptop
        if: runner.os == 'Windows'
        run: Set-ItemProperty HKLM:\SYSTEM\CurrentControlSet\Control\FileSystem LongPathsEnabled 0
      - run: python -m pip install -e ".[dev]"
      - name: Lint and check types
        if: runner.os == 'Linux'
        run: ruff check . && ruff format --check . && mypy
      - run: python -m pytest
        env:
          PYTHONUTF8: "1" # The tests write their own files in the default encoding.
