name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "23 4 * * 1" # weekly, against the newest dependencies
  workflow_dispatch:

permissions:
  contents: read

# A new push to a pull request cancels the run of the one before.
concurrency:
  group: test-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    name: ${{ matrix.part }} (${{ matrix.os }})
    strategy:
      fail-fast: false
      matrix:
        part: [notebooks, grader, tools]
        os: >-
          ${{ fromJSON((github.event_name == 'pull_request' || github.event_name == 'schedule')
          && '["ubuntu-latest"]' || '["ubuntu-latest", "macos-latest", "windows-latest"]') }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      MHA_COURSE_NEED_BROWSER: "1"
      PART: ${{ matrix.part }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # a pull request's merge commit, and the base that it was made on
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ github.event_name == 'schedule' && '3.14' || '3.11' }}
          cache: pip
          cache-dependency-path: requirements*.txt
      - name: Keep the models and texts between runs
        uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ matrix.part }}-${{ runner.os }}-${{ hashFiles('course_utils/_sources.py') }}
      - name: Unpin what the course runs on, and keep the tools as they are
        if: github.event_name == 'schedule'
        run: sed -i 's/==.*//' requirements.txt
      - name: Install
        run: python start.py test --version
      - name: Install Chromium
        if: matrix.part == 'tools'
        run: .venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}/python -m playwright install --with-deps chromium
      - name: Check what the pull request changed
        if: github.event_name == 'pull_request'
        run: |
          changed="$(python authoring/changes.py HEAD^1)"
          read -ra options <<< "$changed"
          # 5 is pytest's status when the change leaves this part nothing to check.
          python start.py test -m "$PART" --junitxml=report.xml "${options[@]}" || [ $? -eq 5 ]
      - name: Check everything
        if: github.event_name == 'push' || github.event_name == 'workflow_dispatch'
        run: python start.py test -m "$PART" --junitxml=report.xml
      - name: Check everything but style, as mypy follows each library's own annotations
        if: github.event_name == 'schedule'
        run: python start.py test -m "$PART and not style" --junitxml=report.xml
      - name: Keep the JUnit report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: junit-${{ matrix.part }}-${{ matrix.os }}
          path: report.xml

  book:
    needs: test
    if: vars.PUBLISH_BOOK == 'true' && github.ref == 'refs/heads/main' && github.event_name != 'schedule'
    permissions:
      contents: read
      pages: write
      id-token: write
    uses: ./.github/workflows/book.yml
