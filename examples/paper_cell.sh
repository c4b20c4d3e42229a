#!/usr/bin/env bash
# One cell of the paper: GLM-5 on OpenCode, with Claude Opus 4.8 as the improver, on 100 test tasks
# of LAB in three orders. Run it again to resume. Its arguments, such as --max-usd 500, go to every
# run and judge, and a cap holds for each order on its own. See docs/benchmarks.md.
set -euo pipefail

export HARNESS2_SOLVER_MODEL=${HARNESS2_SOLVER_MODEL:-openrouter/z-ai/glm-5}
export HARNESS2_IMPROVER_MODEL=${HARNESS2_IMPROVER_MODEL:-anthropic/claude-opus-4-8}
export HARNESS2_JUDGE_MODEL=${HARNESS2_JUDGE_MODEL:-anthropic/claude-sonnet-4-6}
export OPENROUTER_CONTEXT_TOKENS=${OPENROUTER_CONTEXT_TOKENS:-200000}
export OPENROUTER_OUTPUT_TOKENS=${OPENROUTER_OUTPUT_TOKENS:-64000}
size=${TEST_SIZE:-100}
list=lab-test-$size.json
cell=(--bench lab --substrate oc --k "${K:-1}" --mode "${MODE:-parallel}")

harness2 setup lab --substrate oc
harness2 check --bench lab --substrate oc
[[ -f $list ]] || harness2 split --bench lab --test-size "$size" --output "$list"

# Status 2 is a task that failed or is ungraded. The reports count those.
for order in 1 2 3; do
    harness2 run "${cell[@]}" --seed "$order" --split test --split-file "$list" "$@" || [[ $? == 2 ]]
    harness2 judge "${cell[@]}" --seed "$order" "$@" || [[ $? == 2 ]]
    harness2 judge "${cell[@]}" --seed "$order" --bases "$@" || [[ $? == 2 ]]
done
for order in 1 2 3; do
    harness2 report "${cell[@]}" --seed "$order"
done
