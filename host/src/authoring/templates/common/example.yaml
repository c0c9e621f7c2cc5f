stack: example
secrets:
  # `lectern lexicon test` sets this variable, then looks for its value in plans, logs and state.
  token: { env: LECTERN_TEST_SECRET }
resources:
  greeting:
    kind: my-lexicon.note
    with:
      path: greeting.txt
      text: "Hello\n"
  private:
    kind: my-lexicon.note
    with:
      path: private.txt
      text: "${{ greeting.path }} is guarded by ${{ secrets.token }}\n"
