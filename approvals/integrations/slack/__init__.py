"""The Slack app: a message for each review, in which people decide it.

`messages` draws a review and `posting` keeps its message current. `bolt` receives what people
press, by a signed request or through `socket_mode`, and `deciding` checks it as a page would.
"""
