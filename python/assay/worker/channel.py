"""Events for the supervisor, one line of JSON each."""

import json
import os
from typing import Any


class Channel:
    """Takes over standard output. Whatever else is printed there then goes to standard error, the log."""

    def __init__(self) -> None:
        self._stream = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def send(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, **fields}, ensure_ascii=False, allow_nan=False)
        # The first line end finishes anything that was printed before the takeover.
        self._stream.write(f"\n{line}\n".encode(errors="replace"))
        self._stream.flush()

    def close(self) -> None:
        self._stream.close()
