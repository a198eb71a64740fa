"""A scenario's choice of congestion control, with its parameters."""

from typing import Any

from pydantic import (
    ConfigDict,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic_core import InitErrorDetails

from emulab.congestion.base import CongestionControl, parameters_of
from emulab.congestion.registry import SHIPPED, find_algorithm
from emulab.errors import suggest
from emulab.formats.files import is_file
from emulab.quantities import Section


class CcChoice(Section):
    """A name alone, or `name` and its [parameters](congestion-control.md#shipped-algorithms).

    A shipped algorithm's are checked at once, and a file's before a lab starts.
    """

    model_config = ConfigDict(extra="allow")
    name: str = "dcqcn"
    """A shipped algorithm, or a `.py` file."""

    @model_validator(mode="before")
    @classmethod
    def _long_form(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.endswith(".py"):
            if not is_file(name):
                raise ValueError(f"there is no file {name}")
            return name
        if name.lower() not in SHIPPED:
            raise ValueError(
                f"{name} is no shipped algorithm and no .py file; {suggest(name, SHIPPED)}"
            )
        return name.lower()

    @model_validator(mode="after")
    def _fitting(self) -> "CcChoice":
        if self.is_shipped:
            self.parameters()
        return self

    @model_serializer(mode="wrap")
    def _with_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        if not self.is_shipped:
            return dict(dump(self))
        values = self.parameters().model_dump(mode="json")
        return {"name": self.name} | {k: "auto" if v is None else v for k, v in values.items()}

    @property
    def is_shipped(self) -> bool:
        return self.name in SHIPPED

    @property
    def algorithm(self) -> type[CongestionControl]:
        """A user's file is run."""
        return find_algorithm(self.name)

    def parameters(self) -> Section:
        """Raises ValidationError."""
        model = parameters_of(self.algorithm)
        try:
            return model.model_validate(self.model_extra or {})
        except ValidationError as error:
            details: list[Any] = error.errors()
            for place, each in enumerate(details):
                if each["type"] == "extra_forbidden":  # only here are the right names known
                    hint = suggest(str(each["loc"][0]), model.model_fields)
                    cause = {"error": ValueError(f"unknown key; {hint}")}
                    details[place] = InitErrorDetails(
                        type="value_error", loc=each["loc"], input=each["input"], ctx=cause
                    )
            raise ValidationError.from_exception_data(self.name, details) from None

    def make(self, line_rate: float, base_rtt: float, packet_bytes: int) -> CongestionControl:
        return self.algorithm(line_rate, base_rtt, packet_bytes, **dict(self.parameters()))
