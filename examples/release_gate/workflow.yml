# Copy to .github/workflows/ in your app's repository, and change the lines marked "yours".
name: release gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      GROUNDWATCH_JUDGE: openai
      GOLDEN: golden.jsonl # yours
      PIPELINE: pipelines:Reranked # yours
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -r requirements.txt # yours: your app and groundwatch

      - name: Score the change
        run: >-
          groundwatch eval "$GOLDEN" --pipeline "$PIPELINE"
          --min faithfulness=0.8 --min context_recall=0.8 --min correct_abstention=0.8
          --out reports/new.json --out reports/new.html --out reports/junit.xml --out reports/new.md

      # With the change's golden set, since only the same cases can be compared.
      - name: Score the base branch
        if: ${{ !cancelled() }}
        working-directory: base
        run: groundwatch eval "../$GOLDEN" --pipeline "$PIPELINE" --out ../reports/base.json

      - name: Compare
        if: ${{ !cancelled() }}
        run: groundwatch compare reports/base.json reports/new.json --out reports/comparison.md

      - name: Summarise
        if: ${{ !cancelled() }}
        run: cat reports/*.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: scorecards
          path: reports
