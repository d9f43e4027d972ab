"""The last release, built from this repository's history."""

import os
from pathlib import Path

from cluster import IMAGE, run

COMMIT = "9be1e87"


def build():
    """Gives its image, which is then in the cluster, and its source."""
    source, image = Path(os.environ["CARGO_TARGET_DIR"], "released"), f"{IMAGE}-{COMMIT}"
    source.mkdir(exist_ok=True)
    run("sh", "-ec", 'git archive "$1" | tar -x -C "$2"', "unpack", COMMIT, source)
    run("env", f"CARGO_TARGET_DIR={source / 'target'}", source / "scripts/image", image)
    return image, source
