"""Gives DuckDB its SQLite reader from PyPI, with the Python in build/peers.

Otherwise nsys-ai would download it while it is timed, or with no network take a slower path.
"""

from pathlib import Path

import duckdb
import duckdb_extension_sqlite_scanner as package  # type: ignore[import-untyped]

(extension,) = Path(package.__file__).parent.rglob("*.duckdb_extension")
duckdb.install_extension(str(extension))
