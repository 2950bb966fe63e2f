"""Install a conda-forge package, with what it depends on, into a directory of its own."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", help="such as rocksdb=11.8.1")
    parser.add_argument("prefix", type=Path, help="the directory to install into")
    parser.add_argument("cache", type=Path, help="the directory for downloads")
    arguments = parser.parse_args()
    try:
        asyncio.run(install(arguments.spec, arguments.prefix, arguments.cache))
    except Exception as error:  # rattler's errors have no base class of their own.
        raise SystemExit(f"cannot install {arguments.spec}: {str(error).strip()}") from error
    # rattler's threads can abort the process by calling into Python while it shuts down.
    os._exit(0)
