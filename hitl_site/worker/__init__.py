"""A worker: its main process takes messages and sweeps, and its runner processes run the graphs."""
