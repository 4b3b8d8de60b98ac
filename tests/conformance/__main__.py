"""`make conformance`: prints `SET passed/total` for each set in a folder."""

import sys
from pathlib import Path

from tests.conformance.scores import SETS, scores

if len(sys.argv) != 2 or not sys.argv[1]:
    sys.exit("Name the folder of test sets: make conformance DATA=folder")
found = scores(Path(sys.argv[1]))
if not found:
    sys.exit(f"{sys.argv[1]} has none of {', '.join(f'{name}.jsonl' for name in SETS)}")
for name, (passed, total) in found.items():
    print(f"{name} {passed}/{total}")
