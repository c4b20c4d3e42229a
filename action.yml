name: harness2 gate
description: Says on a pull request whether its change to your agent's instructions makes the agent worse
inputs:
  settings:
    description: The model and its key, as NAME=value on each line. Only the evaluation gets them.
    required: true
  max-usd:
    description: The most to spend on one version of the harness
    required: true
  project:
    description: The project's folder in the checkout
    default: .
  fail-on:
    description: worse, not-proven, or empty to only comment
    default: worse
  args:
    description: More flags for `harness2 eval`, such as `--margin 10`
    default: ""
  name:
    description: Tells apart the jobs of a matrix, so that each has its own cache and comment
    default: ""
  github-token:
    description: A token that may write comments
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - name: Leave out forks
      id: plan
      shell: bash
      env:
        PROJECT: ${{ inputs.project }}
        IDENTITY: ${{ github.job }} ${{ inputs.project }} ${{ inputs.name }}
      run: python3 -I "$GITHUB_ACTION_PATH/action/steps.py" plan
    - name: Restore harness2
      if: steps.plan.outputs.base
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/harness2-program
        key: harness2-program-${{ runner.os }}-${{ runner.arch }}-${{ steps.plan.outputs.source }}
    - name: Install harness2
      if: steps.plan.outputs.base
      shell: bash
      run: python3 -I "$GITHUB_ACTION_PATH/action/steps.py" install
    - name: Restore rollouts
      if: steps.plan.outputs.base
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/harness2-runs/*/eval
        key: harness2-rollouts-${{ steps.plan.outputs.id }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: harness2-rollouts-${{ steps.plan.outputs.id }}-
    - name: Evaluate
      id: evaluate
      if: steps.plan.outputs.base
      shell: bash
      env:
        BASE: ${{ steps.plan.outputs.base }}
        SETTINGS: ${{ inputs.settings }}
        MAX_USD: ${{ inputs.max-usd }}
        PROJECT: ${{ inputs.project }}
        FAIL_ON: ${{ inputs.fail-on }}
        ARGS: ${{ inputs.args }}
      run: python3 -I "$GITHUB_ACTION_PATH/action/steps.py" evaluate
    # A run that a newer push has cancelled has paid for rollouts too.
    - name: Keep rollouts
      if: always() && steps.plan.outputs.base
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/harness2-runs/*/eval
        key: harness2-rollouts-${{ steps.plan.outputs.id }}-${{ github.run_id }}-${{ github.run_attempt }}
    - name: Comment
      if: steps.plan.outputs.base
      shell: bash
      env:
        TOKEN: ${{ inputs.github-token }}
        ID: ${{ steps.plan.outputs.id }}
        STATUS: ${{ steps.evaluate.outputs.status }}
      run: python3 -I "$GITHUB_ACTION_PATH/action/steps.py" comment
