"""Run workers on Ray. Nothing outside this package imports it."""

import os

EMBEDDED = not os.environ.get("RAY_ADDRESS")  # `ray job submit` sets the address

if EMBEDDED:
    # Ray reads this when it is imported. Despite its name, it keeps every socket on 127.0.0.1 on Linux too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
