"""A worker's work on a run: `tasks` -> `turns` -> `driver` -> `hosted_graph`."""
