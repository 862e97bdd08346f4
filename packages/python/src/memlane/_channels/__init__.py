"""Channels: messages whose payloads stay in a pool of shared memory."""
