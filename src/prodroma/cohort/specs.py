"""How a column is to be read. A study file's [columns] and the built-in sources share this."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Strict(BaseModel):
    """An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _code_text(value: Any) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.15g}" if isinstance(value, int | float) else value


Listed = BeforeValidator(_listed)
Code = Annotated[str, BeforeValidator(_code_text)]


class ColumnSpec(Strict):
    """`column` lists headers, of which the first present is read; `formula` combines several."""

    column: Annotated[tuple[str, ...], Listed] = ()
    formula: str | None = None
    # Read only the rows on which these columns have one of these values.
    where: dict[str, Annotated[tuple[Code, ...], Listed]] = {}
    # What each code means; an empty meaning is missing.
    codes: dict[Code, Code] = {}
    missing: Annotated[tuple[Code, ...], Listed] | None = None
    unit: str | None = None
    assay: str | None = None
    # How dates are spelled, as for strptime.
    format: str | None = None


Spec = Annotated[ColumnSpec, BeforeValidator(lambda v: {"column": v} if isinstance(v, str) else v)]
Columns = dict[str, Spec]
