"""What the checks, drills and tests of a cluster share."""
