"""Input that is too large, or that makes no sense: only dslc's own errors may come of it."""
