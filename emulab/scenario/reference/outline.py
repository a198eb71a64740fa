"""What each key of a model takes, as its annotation and the docstring under it say."""

import ast
import functools
import inspect
import itertools
import textwrap
import types
import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, PlainSerializer, PlainValidator
from pydantic.fields import FieldInfo

from emulab import units
from emulab.quantities import ANY_CASE, AUTO, Also, Range
from emulab.scenario.fabric import merge_classes
from emulab.scenario.fields import kind_in_any_case

Model = type[BaseModel]
_NO_NEW_FORM = (ANY_CASE.func, kind_in_any_case, merge_classes)


@dataclass(frozen=True)
class Words:
    choices: tuple[str, ...]


@dataclass(frozen=True)
class Plain:
    type: type


@dataclass(frozen=True)
class Converted:
    """A validator of the field's own reads it first, and may take more than the type says."""


@dataclass(frozen=True)
class Items:
    forms: "Forms"
    least: int | None
    most: int | None


@dataclass(frozen=True)
class Named:
    """A mapping whose keys the user chooses."""

    forms: "Forms"


@dataclass(frozen=True)
class Keys:
    """One section, or one of several that `kind` tells apart."""

    models: tuple[Model, ...]


Form = Range | Also | Words | Plain | Converted | Items | Named | Keys
Forms = tuple[Form, ...]


@dataclass(frozen=True)
class Entry:
    key: str
    forms: Forms
    is_required: bool
    default: Any  # as a file would give it, or None
    description: str


def _flat(metadata: Sequence[Any]) -> Iterator[Any]:
    for each in metadata:
        yield from each.metadata if isinstance(each, FieldInfo) else [each]


def forms_of(annotation: Any, metadata: Sequence[Any] = ()) -> Forms:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return forms_of(inner[0], [*inner[1:], *metadata])
    metadata = list(_flat(metadata))
    readers = [each.func for each in metadata if isinstance(each, BeforeValidator | PlainValidator)]
    owners = {reader: getattr(reader, "__self__", None) for reader in readers}
    ranges = tuple(owner for owner in owners.values() if isinstance(owner, Range))
    own = {reader for reader, owner in owners.items() if not isinstance(owner, Range)}

    further: list[Form] = [each for each in metadata if isinstance(each, Also)]
    if further and annotation is str:
        return tuple(further)
    if not further and own.difference(_NO_NEW_FORM, [AUTO.func]):
        further.append(Converted())
        if PlainSerializer(units.write_time) in metadata:
            return (Also("time"),)
    if AUTO.func in own:
        further.append(Words(("auto",)))
    return (*(ranges or _bare_forms(annotation, metadata)), *further)


def _bare_forms(annotation: Any, metadata: Sequence[Any]) -> Forms:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        forms = [form for each in inner if each is not type(None) for form in forms_of(each)]
        models = tuple(model for form in forms if isinstance(form, Keys) for model in form.models)
        others = tuple(form for form in forms if not isinstance(form, Keys))
        return (Keys(models), *others) if models else others
    if origin is Literal:
        return (Words(tuple(map(str, inner))),)
    if origin is list:
        least, most = (
            next((getattr(each, bound) for each in metadata if hasattr(each, bound)), None)
            for bound in ("min_length", "max_length")
        )
        return (Items(forms_of(inner[0]), least, most),)
    if origin is dict:
        return (Named(forms_of(inner[1])),)
    if annotation in (bool, str, int, float):
        return (Plain(annotation),)
    if not origin and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return (Keys((annotation,)),)
    return (Converted(),)


@functools.cache
def _docstrings(owner: type) -> dict[str, str]:
    """Read here, not by pydantic, which would parse the sources at every start of the program."""
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
    except OSError:  # a model that was made at run time
        return {}
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _default(field: FieldInfo, forms: Forms) -> Any:
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    if value is None:
        return "auto" if Words(("auto",)) in forms else None
    if isinstance(value, BaseModel) or value in ("", [], {}):
        return None
    writers: list[Any] = [each.func for each in field.metadata if isinstance(each, PlainSerializer)]
    return writers[0](value) if writers else value


def entries_of(model: Model) -> Iterator[Entry]:
    owners = [owner for owner in model.__mro__ if BaseModel in owner.__mro__[1:]]
    for name, field in model.model_fields.items():
        forms = forms_of(field.annotation, field.metadata)
        written = (_docstrings(owner).get(name) for owner in owners)
        description = next(filter(None, written), field.description or "")
        yield Entry(
            field.alias or name, forms, field.is_required(), _default(field, forms), description
        )


def is_converted(model: Model) -> bool:
    """Whether a validator reads the section first, and so may take a name or fill keys in."""
    validators = model.__pydantic_decorators__.model_validators.values()
    return any(each.info.mode != "after" for each in validators)


def kind_of(model: Model) -> str:
    return str(get_args(model.model_fields["kind"].annotation)[0])


def summary_of(model: Model) -> str:
    return " ".join((vars(model)["__doc__"] or "").split())
