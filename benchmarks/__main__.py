"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all of them."""

import subprocess
import sys

NAMES = (
    *("small", "ingest", "json_ingest", "growth", "busy_week", "fleet", "soak", "faults"),
    *("overhead", "alert_rule", "label_pages", "alert_cost"),
)

chosen = sys.argv[1:] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"There is no benchmark {unknown.pop()}. Choose from: {', '.join(NAMES)}")
failed = []
for name in chosen:
    print(f"\n## {name}", flush=True)
    # A process each, so that none measures what another left behind.
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
