# Copy this to .github/workflows. It expects laglab's source in laglab/ (a submodule) and your scenarios in scenarios/.
# Start it once by hand with `accept`. GitHub drops a cache that is unused for a week, and nights then fail until you do so again.
name: laglab nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the baseline
        type: boolean
permissions:
  contents: read
concurrency: laglab-nightly
jobs:
  gate:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - run: cargo install --locked --path laglab/harness
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/cache/restore@v4
        with:
          path: state
          key: laglab-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: laglab-
      - name: Refuse to go on without a baseline
        if: ${{ !inputs.accept }}
        run: test -d state/baseline
      - run: laglab/scripts/nightly ${{ inputs.accept && '--accept' || '' }} state scenarios
      - if: always()
        run: cat state/latest/*.md >>"$GITHUB_STEP_SUMMARY" || true
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: state
          key: laglab-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: laglab
          path: |
            state/trend.html
            state/latest/
