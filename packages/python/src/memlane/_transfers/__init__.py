"""`copy`, `put` and `get`. The planner mirrors packages/transport/src/strided."""
