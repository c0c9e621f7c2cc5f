# Fails, with the differences in its summary, when something was changed outside Lectern.
name: drift
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
env:
  LECTERN_STATE: ${{ secrets.LECTERN_STATE }}
  RENDER_API_KEY: ${{ secrets.RENDER_API_KEY }}
jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/lectern
        with:
          git: ${{ vars.LECTERN_GIT }}
          rev: ${{ vars.LECTERN_REV }}
      - name: Look for drift
        shell: bash
        run: lectern drift | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"
