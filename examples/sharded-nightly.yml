# A GitHub Actions workflow that splits a nightly run over four runners and joins the results.
# It assumes that each runner's `python` has PyTorch, timm and Assay.
name: Nightly accuracy

on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  shard:
    runs-on: self-hosted
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - name: Run one shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        # Exit code 1 is a failing case, which the next job judges against the expectations.
        run: |
          assay run --suite timm --dtype all --mode all -d cuda \
            --shard "$SHARD/$SHARDS" --out "shard-$SHARD" || test $? -eq 1
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - name: Join the shards
        run: |
          assay merge shards/shard-* --allow-missing --out nightly
          assay report nightly --format markdown >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: nightly
          path: nightly
      - name: Compare with the expectations
        run: assay report nightly --expect expected.csv
