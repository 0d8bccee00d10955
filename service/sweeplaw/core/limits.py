"""Every limit on what a user may send. docs/limits.md lists them."""

SPEC_BYTES = 256 * 1024
SPEC_DEPTH = 16
SPEC_NODES = 200_000
"""Values in a spec once its YAML aliases are expanded."""
TEXT_CHARS = 200
PARAMETERS = 100
EXPRESSION_CHARS = 200
RUNS_PER_SWEEP = 200_000
PAGE_ITEMS = 1_000
CSV_BYTES = 64 * 1024 * 1024
LOG_BYTES = 256 * 2**20
"""Of a log that is sent for a preview."""
CSV_COLUMNS = 2_000
CSV_CELLS = 10_000_000
LAW_SEARCH_SLICES = 100
RUN_MEMORY_BYTES = 256 * 2**30
EXCLUSIONS = 200
DATASETS_PER_SWEEP = 100
DATASET_BYTES = 8 * 2**30
PLUGIN_BYTES = 64 * 2**20
PLUGIN_FILES = 5_000
PLUGIN_IMPORT_SECONDS = 120
PLUGIN_DATASET_SECONDS = 240
TABLE_UNPACKED_BYTES = 512 * 2**20
COMMAND_CHARS = 16_384
CODE_BYTES = 128 * 2**20
"""Of an uploaded folder, once it is unpacked."""
CODE_FILES = 20_000
OBJECTIVES = 8
"""And as many constraints."""
LESSONS = 8
"""Sweeps to learn from."""
GENERATIONS = 200
SIZES = 4
"""That a target names."""
TAGS = 32
NOTE_CHARS = 10_000
PRIORITY = 1_000
"""Either side of 0."""
EXTENSIONS = 100
"""In a spec."""
