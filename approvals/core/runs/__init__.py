"""A run as people steer it (`control`), and as workers take turns on it (`leases`)."""
