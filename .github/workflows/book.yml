name: Publish the book

# test.yml calls this once the tests have passed on main. To turn it on, choose "GitHub Actions"
# under Settings > Pages > Source, and set the repository variable PUBLISH_BOOK to true.
on:
  workflow_call:

permissions:
  contents: read
  pages: write
  id-token: write

jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    concurrency: pages
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/configure-pages@v6 # which stops here if Pages is off
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements*.txt
      - name: Keep the models and texts between runs
        uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface/hub
          key: book-${{ hashFiles('course_utils/_sources.py') }}
      - run: python start.py export "$RUNNER_TEMP/book" --live
      - uses: actions/upload-pages-artifact@v5
        with:
          path: ${{ runner.temp }}/book
      - id: deployment
        uses: actions/deploy-pages@v5
