"""Django's two database backends, made to share their connections between threads."""
