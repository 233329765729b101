"""The spec as data, and its rules."""
