"""A tool call's way: `proposing` assesses and stores it, and `execution` lets it run once."""
