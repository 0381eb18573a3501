# Copy this to .github/workflows, and against-release.yaml to scenarios/. It expects laglab's source in laglab/ (a submodule).
# Both builds run in one job on one machine, so nothing is stored from one night to the next.
name: laglab against the last release
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
          fetch-depth: 0
      - run: cargo install --locked --path laglab/harness
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Build both
        run: |
          git worktree add builds/released "$(git describe --tags --abbrev=0)"
          git worktree add builds/tonight HEAD
          make -C builds/released
          make -C builds/tonight
      - run: laglab run scenarios/against-release.yaml --gate --jobs auto --out gate
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: laglab
          path: gate/
