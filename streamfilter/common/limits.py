"""The stated limits. Anything past one is refused before any work is done on it."""

PAYLOAD_BYTES = 1 << 20
NESTING = 32
NAME_BYTES = 256
STEPS = 10**9
READINGS_PER_MESSAGE = 10_000

CONFIG_BYTES = 16 << 20
CONFIG_VALUES = 2_000_000  # after YAML aliases are expanded
DENSE_STATES = 1024
CONTINUOUS_STATES = 256
BUFFER_ENTRIES = 10_000
HORIZONS = 64
STREAM_BYTES = 2 << 30
