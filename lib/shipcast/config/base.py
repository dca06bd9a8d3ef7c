"""What every section of the config has in common."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from shipcast.errors import suggestion


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, populate_by_name=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known and key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'" + (suggestion(key, known) or f" (use {', '.join(known)})"))
        return given


class Dated(Section):
    start: date | None = Field(None, alias="from", description="The first day on which it holds.")
    end: date | None = Field(None, alias="to", description="The last day on which it holds.")

    @model_validator(mode="after")
    def _refuse_reversed_dates(self) -> Self:
        if self.start and self.end and self.end < self.start:
            raise ValueError(f"'to' ({self.end}) is before 'from' ({self.start})")
        return self


def anchored(path: str, folder: Path) -> str:
    if "://" in path or path.startswith(("dbfs:", "file:")):
        return path.rstrip("/")
    return str((folder / Path(path).expanduser()).resolve())


def _anchored(path: str, info: ValidationInfo) -> str:
    return anchored(path, (info.context or {}).get("folder") or Path.cwd())


def anchor_if_directory(name: str, info: ValidationInfo) -> str:
    """Resolve the name of a directory beside the config, and leave any other name as it is."""
    path = _anchored(name, info)
    return path if Path(path).is_dir() else name


def _as_text(path: Any) -> Any:
    return str(path) if isinstance(path, Path) else path


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Location = Annotated[str, BeforeValidator(_as_text), Field(min_length=1), AfterValidator(_anchored)]
OneOrMore = BeforeValidator(_as_list)
Names = Annotated[tuple[str, ...], OneOrMore]


class Source(Section):
    """Where an input is. A bare string is a path."""

    path: Location | None = Field(None, description="A Delta, Parquet, CSV or xlsx file or folder.")
    table: str | None = Field(None, description="A catalog table, such as `catalog.schema.orders`.")

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | Path) else given

    @model_validator(mode="after")
    def _needs_one_place(self) -> Self:
        if (self.path is None) == (self.table is None):
            raise ValueError('give either a path or { table = "catalog.schema.name" }')
        return self
