name: Verify
on: [push, pull_request]
permissions:
  contents: read
jobs:
  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "$python"
      - run: pip install uv
      - run: uv pip install --system --compile-bytecode --constraints vendor/constraints.txt "$wheel[torch]"
      - run: grader verify
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: junit
          path: junit.xml
