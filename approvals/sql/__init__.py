"""The statements of every run, which Django takes longer to build than the database to run."""
