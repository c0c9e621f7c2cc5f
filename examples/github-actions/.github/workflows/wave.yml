# One wave of waves.yml: a job for each part.
name: wave
on:
  workflow_call:
    inputs:
      parts:
        description: A JSON list of the parts' names
        type: string
        required: true
permissions:
  contents: read
env:
  LECTERN_STATE: ${{ secrets.LECTERN_STATE }}
  RENDER_API_KEY: ${{ secrets.RENDER_API_KEY }}
jobs:
  part:
    runs-on: ubuntu-latest
    strategy:
      # Cancelling the others would cut their writes short.
      fail-fast: false
      matrix:
        part: ${{ fromJSON(inputs.parts) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/lectern
        with:
          git: ${{ vars.LECTERN_GIT }}
          rev: ${{ vars.LECTERN_REV }}
      - uses: actions/download-artifact@v4
        with:
          name: plan
      - name: Apply a part
        env:
          PART: ${{ matrix.part }}
        run: lectern apply plan.json --part "$PART"
