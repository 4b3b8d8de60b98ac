# Copy this to .github/workflows/ in the repository that holds your contracts. Then set the repository
# variable CONTRACT_GATEWAY_SOURCE to where pip finds the gateway: git+https://HOST/PATH.git@COMMIT,
# or a path in this repository, such as that of a wheel.
name: Contracts

on:
  pull_request:
  merge_group:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          # A schema is compared with all of its earlier revisions.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install the gateway
        env:
          SOURCE: ${{ vars.CONTRACT_GATEWAY_SOURCE }}
        run: |
          : "${SOURCE:?set the repository variable CONTRACT_GATEWAY_SOURCE}"
          python -m venv --without-pip "$RUNNER_TEMP/gateway"
          python -m pip --python "$RUNNER_TEMP/gateway" install --no-compile -- "$SOURCE"
      - name: Check the contracts
        env:
          # A pull request is checked out as a merge, whose first parent is the target branch.
          BASELINE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}
        run: |
          "$RUNNER_TEMP/gateway/bin/gateway" check contracts --against "$BASELINE" --format github
