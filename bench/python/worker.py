"""The Python end of `Worker` in src/programs.ts."""

import json
import sys
import traceback


def serve(actions: object) -> None:
    """Calls the method of `actions` that each line of stdin names, until stdin ends."""
    for line in sys.stdin:
        action, *args = json.loads(line)
        try:
            reply = {"result": getattr(actions, action)(*args)}
        except Exception:
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), flush=True)
