"""Notice that the database is a restored copy, in which paid actions can look unpaid."""
