"""Text that people write: YAML, JSON, delimited tables and mapping files."""
