"""`work` does jobs. `serve` forks workers that do."""

import json
import os
import sys

from assay.worker import jobs, server, warm_up
from assay.worker.channel import Channel


def main() -> None:
    channel = Channel()
    serving = sys.argv[1:] == ["serve"]
    failure = None
    try:
        warm_up.warm_up(json.loads(os.environ.pop("ASSAY_WARM_UP")), will_fork=serving)
    except Exception as error:
        failure = error
    if serving:
        channel = server.serve(channel)
    jobs.do_jobs(channel, failure)


main()
