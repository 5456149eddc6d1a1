"""Reads a request on standard input. The other end is src/app/repro/reproduce.cpp."""

import json
import sys

from assay.errors import BadRequest
from assay.worker.preloads import import_preload
from assay.worker.warm_up import warm_up


def main() -> None:
    request = json.load(sys.stdin)
    uses_inductor = (request["finding"]["side"], request["settings"]["backend"]) == ("compiled", "inductor")
    devices = [request["key"]["device"]] if uses_inductor else []
    warm_up({"toolchains": request["toolchains"], "inductor_devices": devices, "suites": []}, will_fork=False)

    from assay.adapter.standalone import lend_probes
    from assay.repro.request import Request
    from assay.repro.search import search

    lend_probes()
    try:
        for preload in request["settings"]["preloads"]:
            import_preload(preload)
    except BadRequest as error:
        sys.exit(str(error))
    search(Request.from_json(request))


main()
