#!/usr/bin/env bash
# Run two single-threaded commands concurrently. The script's arguments are passed to every command.
set -euo pipefail
printf '%s\n' 2 4 6 8 |
  xargs -P 2 -I {} mal rovers train --rovers {} --reward global --reward difference --jobs 1 --quiet "$@"
mal compare runs --baseline global
