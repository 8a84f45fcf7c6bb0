"""Where `serve` and `report` keep what they have counted: summaries in SQLite, and rows in Parquet.

Each replica has its own. It outlives Kafka's retention and deleted logs, so nothing but its own retention deletes it.
"""

from rolloutwatch_store.opening import open_store
from rolloutwatch_store.places import cache_folder, default_folder
from rolloutwatch_store.store import Store

__all__ = ["Store", "cache_folder", "default_folder", "open_store"]
