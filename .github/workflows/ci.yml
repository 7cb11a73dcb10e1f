# A runner has no ../shared. So this leaves out the tests on tables that Java Paimon wrote, and the check of
# every written table by a second Paimon reader. Any other skipped suite fails the run.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: All but the tables of Java Paimon and the second reader
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      TAILRACE_CHROMIUM: /usr/bin/google-chrome
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          # The oldest that is supported. The script adds the current LTS.
          node-version: '20.19'
          cache: npm
      - name: Put the runner's conda on the PATH
        run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - run: .ci/run
