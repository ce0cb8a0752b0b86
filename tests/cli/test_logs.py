import json
import subprocess
import sys

SCRIPT = """
import logging
from bot.cli.process import log_to_stderr
log_to_stderr()
logging.getLogger("httpx").info("a URL")
logging.getLogger("asyncio").error("Task %s failed", 1, exc_info=OSError("no room"))
"""


def test_what_a_library_logs_is_a_json_line_too():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True)

    entry = json.loads(run.stderr)
    assert (entry["level"], entry["event"]) == ("error", "Task 1 failed")
    assert entry["exception"] == "OSError: no room"
