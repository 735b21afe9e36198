from collections.abc import Mapping


class Refusal(Exception):
    """A request that cannot be carried out, with a message for whoever made it."""

    status: int


class UnknownCaller(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class Invalid(Refusal):
    status = 422

    def __init__(self, errors: Mapping[str, str]) -> None:
        """`errors` maps a place in the request, such as `args.amount`, to what is wrong there."""
        super().__init__(" ".join(f"{field}: {message}" for field, message in errors.items()))
        self.errors = dict(errors)
