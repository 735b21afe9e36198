"""Have a language model read each held action, and measure how far it can be trusted."""
