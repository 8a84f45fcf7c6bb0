"""Every cap in one place. docs/guarantees.md states them for users."""

OTHER = "other"
"""Where names past their cap are counted."""

MAX_RUNS = 1000
"""Past it, a run gets its own name only once it has sent enough samples: see `state/admission.py`."""
MAX_NAMES = {
    "attempt": 1000,
    "split": 32,
    "source": 256,
    "stop_reason": 128,
    "error_type": 128,
    "cause": 64,
    "worker": 1000,
    "extra": 512,
    "tool": 256,
    "tag": 64,
    "timing": 64,
    "signal": 1024,
    "flag": 128,
}
"""Distinct names in one run, by kind."""

MAX_NAME_LENGTH = 200
MAX_MESSAGE_LENGTH = 300
MAX_EXTRAS_IN_SAMPLE = 1024
MAX_EXTRAS_DEPTH = 8
MAX_ENTRIES_READ = 16_384
"""Of one sample's tools, tags or timings, which may be read on the trainer's own thread."""
MAX_TRANSCRIPT_LENGTH = 2048
MAX_SETTINGS = 2000
MAX_SETTINGS_BYTES = 96_000

MAX_STEP = 2**53
MAX_TURNS = 1_000_000
MAX_COUNT = 1_000_000_000
MAX_TIME = 1e11
MAX_MAGNITUDE = 1e100
"""Larger numbers count as infinite: the sum of their squares would overflow."""

MAX_GROUPS = 32_768
MAX_PRODUCERS = 4096
"""In a run's first record of sequence numbers. Later ones are spread over further pages."""
PRODUCER_PAGES = 256
MAX_PRODUCERS_IN_PAGE = 512
MAX_SEQUENCE_RANGES = 65_536
"""Of one producer. JSON records that come in any order, or share a counter with other runs, leave many gaps."""
MAX_HEARTBEATS = 1024
MAX_OLDEST_ROLLOUTS = 16
MAX_PHASES = 64
MAX_ACTIVE_MINUTES = 2048

MAX_BATCH_BYTES = 2**20
"""A record of the samples topic, before and after decompression."""
MAX_PACKED_BYTES = 990_000
"""What the batches that we write stay under, so that they fit the 1 MB of a broker's default."""
MAX_SEGMENT_BYTES = 8 * 2**20
"""A step that grows past this is closed, so that its record always fits."""
MAX_STATE_RECORD_BYTES = 64 * 2**20
MAX_INGEST_BYTES = 8 * 2**20
"""One request to `serve --ingest`, before and after decompression."""
MAX_INGEST_RECORDS = 50_000
MAX_LINE_BYTES = 64 * 2**20
MAX_JSON_VALUES = 4_000_000
"""In one line. A line of tiny values takes twenty times its size in memory."""
