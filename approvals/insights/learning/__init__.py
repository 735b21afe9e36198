"""Learn how likely an action is to be rejected. Only `scoring` and `retraining` use Django."""
