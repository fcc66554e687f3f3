name: Publish the book

# First choose "GitHub Actions" under Settings > Pages > Source. The run then shows the address.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read
  pages: write
  id-token: write

concurrency:
  group: pages

jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/configure-pages@v5 # which stops here if Pages is off
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Keep the models and texts between runs
        uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface/hub
          key: book-${{ hashFiles('course_utils/_sources.py') }}
      - run: python start.py export "$RUNNER_TEMP/book" --live
      - uses: actions/upload-pages-artifact@v4
        with:
          path: ${{ runner.temp }}/book
      - id: deployment
        uses: actions/deploy-pages@v4
