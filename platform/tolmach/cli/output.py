"""Results for programs to read."""

import json
from dataclasses import asdict


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, ensure_ascii=False, default=asdict))
