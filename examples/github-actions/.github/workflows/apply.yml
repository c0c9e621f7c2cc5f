# On merge, applies the plan that was reviewed. If planning again gives another, it exits with 4 and writes nothing.
name: apply
on:
  pull_request:
    types: [closed]
    branches: [main]
permissions:
  actions: read
  contents: read
concurrency:
  group: apply
env:
  LECTERN_STATE: ${{ secrets.LECTERN_STATE }}
  RENDER_API_KEY: ${{ secrets.RENDER_API_KEY }}
jobs:
  apply:
    if: github.event.pull_request.merged
    runs-on: ubuntu-latest
    environment: production
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          ref: ${{ github.event.pull_request.merge_commit_sha }}
      - uses: ./.github/actions/lectern
        with:
          git: ${{ vars.LECTERN_GIT }}
          rev: ${{ vars.LECTERN_REV }}
      - name: Fetch the reviewed plan
        env:
          GH_TOKEN: ${{ github.token }}
          HEAD: ${{ github.event.pull_request.head.sha }}
        run: |
          run=$(gh run list --workflow plan.yml --commit "$HEAD" --status success --json databaseId --jq '.[0].databaseId')
          gh run download "${run:?this commit has no successful plan}" --name plan
      - name: Apply
        run: lectern apply plan.json --approve "$(jq -r .digest plan.json)"
