"""Runs the script in argv[1] once for each line of input, which has its arguments as JSON. See second-reader.ts."""
import contextlib
import io
import json
import sys
import traceback

script = sys.argv[1]
with open(script) as source:
    code = compile(source.read(), script, "exec")

for line in sys.stdin:
    sys.argv = [script, *json.loads(line)]
    output, failed = io.StringIO(), False
    with contextlib.redirect_stdout(output):
        try:
            exec(code, {"__name__": "__main__"})
        except SystemExit as end:
            failed = bool(end.code)
        except Exception:
            traceback.print_exc(file=output)
            failed = True
    print(json.dumps({"stdout": output.getvalue(), "failed": failed}), flush=True)
