# Runs evals/manifest.json on a pull request and on its base, and fails when agents do worse.
# Set the repository variable EVX_SOURCE to where pip can get evx, such as a git URL with a tag.
name: evx
on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: evx-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    # A fork's pull request gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          path: head
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install
        env:
          EVX_SOURCE: ${{ vars.EVX_SOURCE }}
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          npm install --global @anthropic-ai/claude-code@2.1.328
          pipx install "$EVX_SOURCE"
      - name: Run both
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          for side in base head; do
            evx experiment run "$side/evals/manifest.json" --output "runs/$side" --local-only > /dev/null
          done
      - name: Compare
        run: evx diff runs/base runs/head --markdown diff.md
      - name: Comment
        if: ${{ !cancelled() && hashFiles('diff.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --body-file diff.md --edit-last --create-if-none
