"""What `assay repro` asks for. The other end is src/app/repro/reproduce.cpp."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from assay._native import CaseRequest, Finding


@dataclass
class Request:
    case: CaseRequest
    finding: Finding
    stored_ops: list[tuple[Path, Path]]  # the ops at fault and then their whole launch, each with its inputs
    folder: Path  # for drafts
    tries: int
    trusts_eager: bool
    error: str  # for a crash, whose finding tells only its side, sample and seed
    patience: float  # seconds after which one call has hung

    @staticmethod
    def from_json(message: dict[str, Any]) -> "Request":
        files = filter(None, map(message["evidence"].get, ("fragment", "launch")))
        return Request(
            CaseRequest.from_json(json.dumps(message)),
            Finding.from_json(json.dumps(message["finding"])),
            [(Path(ops), Path(inputs)) for ops, inputs in files],
            Path(message["folder"]),
            message["tries"],
            message["trusts_eager"],
            message["error"],
            message["patience"],
        )
