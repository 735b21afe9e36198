"""Chat channels and pagers, through Apprise."""
