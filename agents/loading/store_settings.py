"""The `store` section of `langgraph.json`."""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True)


class IndexSettings(_Section):
    embed: str = Field(min_length=1)
    dims: PositiveInt | None = None
    fields: tuple[str, ...] | None = None


class TtlSettings(_Section):
    default_ttl: PositiveFloat | None = None  # minutes
    refresh_on_read: bool = True
    sweep_interval_minutes: PositiveFloat | None = None


class StoreSettings(_Section):
    index: IndexSettings | None = None
    ttl: TtlSettings = TtlSettings()
