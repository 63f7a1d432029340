"""What every block of keys has in common."""

from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _skip_blank_keys(cls, given: Any) -> Any:
        """A key with nothing after it is as good as absent, unless null turns it off."""
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or cls._keeps(key)}

    @classmethod
    def _keeps(cls, blank_key: str) -> bool:
        field = cls.model_fields.get(blank_key)
        return field is None or type(None) in get_args(field.annotation)

    def over(self, defaults: Self) -> Self:
        """Return `defaults` with every key that is written here replaced, at any depth."""
        changes = {}
        for key in self.model_fields_set:
            own, inherited = getattr(self, key), getattr(defaults, key)
            nested = isinstance(own, Section) and isinstance(inherited, Section)
            changes[key] = own.over(inherited) if nested else own
        return defaults.model_copy(update=changes)
