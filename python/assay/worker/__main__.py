"""`work` does one job. `serve` forks a worker for each job."""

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
    jobs.do_one(channel, failure)


main()
