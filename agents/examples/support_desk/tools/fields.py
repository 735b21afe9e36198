"""Argument types. The model reads their descriptions, and so does a reviewer in the edit form."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

Record = dict[str, Any]

CustomerId = Annotated[str, Field(description="Such as C-1042.", min_length=1, max_length=20)]
OrderId = Annotated[str, Field(description="Such as ORD-5001.", min_length=1, max_length=20)]
Subject = Annotated[str, Field(description="One line.", min_length=1, max_length=120)]
EmailAddress = Annotated[
    str, WithJsonSchema({"type": "string", "format": "email", "maxLength": 254})
]
