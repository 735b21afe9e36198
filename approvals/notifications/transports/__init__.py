"""One module for each way of sending. None touches the database."""
