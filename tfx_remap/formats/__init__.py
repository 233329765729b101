"""Files to and from Arrow, their splits, and the schemas inferred for them. Knows no Beam."""
