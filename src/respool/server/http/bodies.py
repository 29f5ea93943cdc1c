"""Base models for request bodies, and unions that choose their member first so that an error names its field."""

from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, GetPydanticSchema, Tag, model_validator

T = TypeVar("T")


class StrictModel(BaseModel):
    """A part of a request body. Nothing is coerced: `"true"` is not a boolean."""

    model_config = ConfigDict(strict=True)


class Body(StrictModel):
    """The body of a native route. A misspelt field is refused, since ignoring it would change what happens."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _keep_one_unknown(cls, values: Any) -> Any:
        """Each unknown field would become an error of its own, and only the first is reported."""
        if not isinstance(values, dict) or len(values) <= len(cls.model_fields) + 1:
            return values
        known = {field.alias or name for name, field in cls.model_fields.items()}
        unknown = next(name for name in values if name not in known)
        return {name: values[name] for name in (*known, unknown) if name in values}


class OpenModel(StrictModel):
    """A part of a body that may go to a provider as it is. Fields that we do not know are in `model_extra`."""

    model_config = ConfigDict(extra="allow")


# Only the first error is reported, and describing every wrong item would take seconds.
ListOf = Annotated[list[T], Field(fail_fast=True)]
# The same for a dict, on which `Field` takes `fail_fast` only from pydantic 2.14 on.
FAIL_FAST = GetPydanticSchema(lambda source, handler: {**handler(source), "fail_fast": True})
Short = Annotated[str, Field(max_length=512)]
Count = Annotated[int, Field(ge=0, lt=2**31)]

TextMember: TypeAlias = Annotated[str, Tag("@text")]
LIST = Tag("@list")


def _text_or_list(value: Any) -> str | None:
    if isinstance(value, str):
        return "@text"
    return "@list" if isinstance(value, list) else None


TEXT_OR_LIST = Discriminator(
    _text_or_list, custom_error_type="union_type", custom_error_message="expected a string or an array"
)


TEXT_OR_OBJECT = Discriminator(lambda value: "@object" if isinstance(value, dict) else "@text")


def by_type(*names: str, default: str | None = None) -> Discriminator:
    """Chooses the member tagged `@name` by an object's `type`. A bare string chooses `@text`."""

    def choose(value: Any) -> str | None:
        if isinstance(value, dict):
            return f"@{value.get('type') or default}"
        if isinstance(value, BaseModel):  # it is being written out again
            return f"@{getattr(value, 'type', default)}"
        return "@text" if isinstance(value, str) else None

    message = f"expected an object whose `type` is one of: {', '.join(names)}"
    return Discriminator(choose, custom_error_type="unsupported_member", custom_error_message=message)


def by_known_type(*names: str) -> Discriminator:
    """Chooses the member tagged `@name` by an object's `type`, and `@other` for any other type."""

    def choose(value: Any) -> str:
        kind = value.get("type") if isinstance(value, dict) else None
        return f"@{kind}" if kind in names else "@other"

    return Discriminator(choose)
