"""Learn from decisions how likely an action is to be rejected. Pure code, with no Django."""
