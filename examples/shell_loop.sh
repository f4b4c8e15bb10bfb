#!/usr/bin/env bash
# Run a parameter grid from a shell loop. A trace's file name is derived from its settings, so the
# commands do not overwrite each other's output, and a second invocation skips completed work.
# The script's arguments are passed to every command.
set -euo pipefail
for alpha in 0.03 0.1 0.3; do
  mal popgame --alpha "$alpha" --epsilon 0.003 --epsilon 0.01 --epsilon 0.03 --json "$@" |
    python3 -c 'import json, sys; report = json.load(sys.stdin); print(report["settings"]["alpha"], report["best_epsilon"])'
done
mal plot runs --x epsilon --y alpha --out best-epsilon.png
